# From the repository's root:  docker build -f docker/nvidia.Dockerfile -t desnow:nvidia .
# PyTorch's and TensorRT's wheels bring CUDA, and NVIDIA's container toolkit brings the driver.
FROM python:3.13-slim
RUN --mount=target=/source,rw pip install --no-cache-dir "/source[tensorrt]"
# Open to all, so that --user works.
RUN useradd --create-home --uid 1000 desnow && install -d -m 1777 /cache
# Without `video`, the toolkit leaves out NVDEC and NVENC.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video DESNOW_CACHE=/cache
# PyTorch asks for the user's name, which a number given to --user does not have.
ENV USER=desnow
VOLUME /cache
USER 1000
WORKDIR /data
ENTRYPOINT ["desnow"]
