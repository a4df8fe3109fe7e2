name: gmia-dist

x-member: &member
  image: gmia-dist
  pull_policy: never # the name is this machine's own, not a registry's
  init: true
  user: ${GMIA_USER:-1000:1000}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-storage: &storage
  working_dir: /data
  volumes:
    - ${GMIA_DATA:?set GMIA_DATA to the folder for corpora and stores}:/data
  environment: # passed on from your shell, where they are set
    - AWS_ACCESS_KEY_ID
    - AWS_SECRET_ACCESS_KEY
    - AWS_SESSION_TOKEN
    - AWS_DEFAULT_REGION
    - AWS_ENDPOINT_URL

services:
  scheduler:
    <<: *member
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command: [dask, scheduler, --port, "8786", --dashboard-address, ":8787"]
    ports:
      - 127.0.0.1:8787:8787 # the dashboard. 8786 runs anyone's code, so it is not published
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]
      interval: 5s
      start_period: 30s

  worker:
    <<: [*member, *storage]
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 2GiB]
    mem_limit: 2g
    restart: on-failure
    deploy:
      replicas: 2
    depends_on:
      scheduler:
        condition: service_healthy

  client:
    <<: [*member, *storage]
    profiles: [client] # started only by `docker compose run`
    entrypoint: [gmia-dist]
