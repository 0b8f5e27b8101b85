apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: digits
spec:
  predictor:
    model:
      runtime: plait
      modelFormat:
        name: onnx
      protocolVersion: v2
      storageUri: pvc://plait-models/digits
