# An image that holds its models, already built. The context is a model repository:
#   docker build -f deploy/docker/baked.Dockerfile -t my-models exports/
ARG PLAIT=plait
FROM ${PLAIT}

# Not under /cache or /models: some builders drop what RUN writes to a volume, and mounts hide it.
ENV PLAIT_CACHE_DIR=/home/plait/cache
COPY --chown=10001:10001 . /home/plait/models
RUN plait build /home/plait/models
CMD ["serve", "/home/plait/models"]
