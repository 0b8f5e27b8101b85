# serve run deploy/ray/serve.yaml, or the serveConfigV2 of a KubeRay RayService.
logging_config:
  enable_access_log: false # for the proxies

applications:
  - name: plait
    import_path: plait_server.ray_serve:app
    args:
      sources: [] # paths that every node has, or hf:OWNER/REPO; none: the examples
      max_body_size: 128MiB # any option of `plait serve`
    deployments:
      - name: Plait
        ray_actor_options:
          num_cpus: 2 # a replica runs as many threads; add num_gpus: 1 for CUDA
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 16
