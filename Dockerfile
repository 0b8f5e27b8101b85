# Targets: `cpu`, the default, and `cuda`. BASE is any glibc image with Python 3.14 and venv.
ARG BASE=python:3.14-slim

# The dependencies come first, so that an edit to the source does not fetch them again.
FROM ${BASE} AS build
ENV PATH=/opt/plait/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_ONLY_BINARY=:all:
COPY deploy/docker/constraints.txt /
RUN python3 -m venv /opt/plait && pip install --requirement /constraints.txt
COPY . /source
RUN pip install --constraint /constraints.txt /source

# The CUDA libraries come as wheels, so only the driver is needed from the host.
FROM build AS build-cuda
ARG CUDA=13
RUN pip install --constraint /constraints.txt \
    --constraint /source/deploy/docker/constraints-cuda${CUDA}.txt "/source[cuda${CUDA}]"

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --user-group --create-home plait \
    && install -d -o plait -g plait -m 700 /cache \
    && install -d /models
COPY deploy/docker/health.py /opt/health.py
ENV PATH=/opt/plait/bin:$PATH \
    PLAIT_HOST=0.0.0.0 \
    PLAIT_PORT=8000 \
    PLAIT_CACHE_DIR=/cache/plait \
    HF_HOME=/cache/huggingface
USER 10001:10001
VOLUME ["/models", "/cache"]
EXPOSE 8000
HEALTHCHECK --start-period=5m --timeout=5s CMD ["python3", "-I", "-S", "/opt/health.py"]
ENTRYPOINT ["plait"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/plait /opt/plait
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUDA_CACHE_PATH=/cache/cuda \
    CUPY_CACHE_DIR=/cache/cupy \
    PLAIT_PLACE=cuda

FROM runtime AS cpu
COPY --from=build /opt/plait /opt/plait
