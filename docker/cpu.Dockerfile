# From the repository's root:  docker build -f docker/cpu.Dockerfile -t desnow .
FROM python:3.13-slim
RUN --mount=target=/source,rw pip install --no-cache-dir /source
RUN useradd --create-home --uid 1000 desnow
USER 1000
WORKDIR /data
ENTRYPOINT ["desnow"]
