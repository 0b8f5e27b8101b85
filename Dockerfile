ARG BASE=python:3.12-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/plait && /opt/plait/bin/pip install --no-cache-dir /source

FROM ${BASE}
RUN useradd --uid 10001 --create-home plait && install -d -o plait -m 700 /cache
COPY --from=build /opt/plait /opt/plait
ENV PATH=/opt/plait/bin:$PATH \
    PLAIT_HOST=0.0.0.0 \
    PLAIT_PORT=8000 \
    PLAIT_CACHE_DIR=/cache/plait \
    HF_HOME=/cache/huggingface
USER 10001
VOLUME /cache
EXPOSE 8000
HEALTHCHECK --start-period=2m --timeout=5s CMD python3 -c \
    "import urllib.request as web; web.urlopen('http://127.0.0.1:$PLAIT_PORT/v2/health/ready')"
ENTRYPOINT ["plait"]
CMD ["serve"]
