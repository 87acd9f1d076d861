# Begin with `make secrets`, which writes .env. Keep changes of your own in compose.override.yaml. See docs/deploying.md.
name: qjs

x-kept: &kept
  restart: unless-stopped
  logging: {driver: local}  # the default driver never drops old lines, and fills the disk

x-database: &database
  QJS_DATABASE_URL: postgresql://qjs:${POSTGRES_PASSWORD:?run make secrets}@postgres:5432/qjs
  TZ: ${QJS_ZONE:?run make secrets}

x-environment: &environment
  <<: *database
  QJS_BROKER_URL: amqp://qjs:${RABBITMQ_PASSWORD:?run make secrets}@rabbitmq:5672/
  QJS_BROKER_API_URL: http://rabbitmq:15672
  # The shell's variables win over .env, and a shell may well hold another installation's QJS_SECRET_KEY or QJS_TOKEN.
  QJS_SECRET_KEY: ${QJS_COMPOSE_KEY:?run make secrets}
  QJS_METRICS_HOST: 0.0.0.0
  QJS_METRICS_PORT: "9100"

x-image: &image
  image: qjs
  pull_policy: never  # it is built here, and a registry's image of that name is a stranger's
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: [*kept, *image]
  environment: *environment
  depends_on:
    migrate: {condition: service_completed_successfully}
    rabbitmq: {condition: service_started}  # jobs run without it, so nothing waits for its health
  healthcheck:
    test: [CMD, curl, --silent, --show-error, --fail-with-body, --noproxy, "*", "http://127.0.0.1:9100/health"]
    interval: 10s
    timeout: 5s
    start_period: 2m
  stop_grace_period: 30s

x-executor: &executor
  <<: *service
  stop_grace_period: 1m  # jobs get 20 s to finish, and are then terminated and reported

services:
  postgres:
    <<: *kept
    image: postgres:18
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: qjs
      POSTGRES_DB: qjs
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make secrets}
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256m
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, qjs]
      interval: 5s
      start_period: 10m  # recovery after a crash
    stop_grace_period: 1m

  rabbitmq:
    <<: *kept
    image: rabbitmq:4.2-management
    hostname: rabbitmq  # its data is filed under this name
    environment:
      RABBITMQ_DEFAULT_USER: qjs
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?run make secrets}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # The port opens last. rabbitmq-diagnostics would start an Erlang node, as root, for each check.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]
      interval: 10s
      start_period: 2m
    stop_grace_period: 1m

  migrate:
    <<: *image
    build:
      context: .
      args: [BASE]
    command: [qjs, migrate]
    environment: *database
    depends_on:
      postgres: {condition: service_healthy}

  console:
    <<: *service
    # One port inside and out, so that QJS_URL, and the links that are built on it, hold on both sides.
    command: [qjs, serve, console, --host, 0.0.0.0, --port, "${QJS_PORT:-8710}"]
    ports: ["127.0.0.1:${QJS_PORT:-8710}:${QJS_PORT:-8710}"]
    environment:
      <<: *environment
      QJS_URL: http://127.0.0.1:${QJS_PORT:-8710}
      QJS_TOKEN: ${QJS_COMPOSE_TOKEN:?run make secrets}
    volumes: ["console:/home/qjs"]

  dispatcher:
    <<: *service
    command: [qjs, serve, dispatcher]

  notifier:
    <<: *service
    command: [qjs, serve, notifier]

  qfilestep:
    <<: *service
    command: [qjs, serve, qfilestep]

  executor-1:
    <<: *executor
    command: [qjs, serve, executor, --machine, SCHED-1]
    volumes: ["files:/srv/firm", "sched-1:/home/qjs"]

  executor-2:
    <<: *executor
    command: [qjs, serve, executor, --machine, SCHED-2]
    volumes: ["files:/srv/firm", "sched-2:/home/qjs"]

  mailpit:
    <<: *kept
    profiles: [mailpit]
    image: axllent/mailpit:v1.30
    environment:
      MP_UI_AUTH: admin:${MAILPIT_PASSWORD:?run make secrets}
      MP_DISABLE_VERSION_CHECK: "true"
    ports: ["127.0.0.1:8025:8025"]
    healthcheck:
      test: [CMD, /mailpit, readyz]

  prometheus:
    <<: *kept
    profiles: [prometheus, grafana]
    image: prom/prometheus:v3.5.0
    volumes: ["./infra/deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *kept
    profiles: [grafana]
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make secrets}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./infra/deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./infra/deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on: [prometheus]

volumes:
  postgres:
  rabbitmq:
  files:
  console:
  sched-1:
  sched-2:
  prometheus:
  grafana:
