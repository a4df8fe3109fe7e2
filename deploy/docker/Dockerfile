# Build from the repository's root:  docker build -f deploy/docker/Dockerfile -t gmia-dist .
ARG PYTHON=3.12

FROM python:${PYTHON}-slim AS build
ARG EXTRAS=neural,plot,s3
COPY pyproject.toml README.md /src/
COPY gmia_dist /src/gmia_dist
# Bokeh draws Dask's dashboard.
RUN python -m venv /opt/gmia-dist \
    && /opt/gmia-dist/bin/pip install --no-cache-dir "/src[${EXTRAS}]" bokeh

FROM python:${PYTHON}-slim
COPY --from=build /opt/gmia-dist /opt/gmia-dist
RUN useradd --create-home --uid 1000 gmia
# A worker is one thread, and there is one worker for each core.
ENV PATH=/opt/gmia-dist/bin:$PATH OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
USER 1000
WORKDIR /home/gmia
CMD ["gmia-dist", "--help"]
