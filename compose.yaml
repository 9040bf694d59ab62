# Payout Desk with PostgreSQL and Redis. docs/containers.md has the steps.
name: payoutdesk

services:
  desk:
    build: .
    env_file: .env
    environment:
      DATABASE_URL: postgres://payoutdesk:${DATABASE_PASSWORD:?Put it in .env}@postgres/payoutdesk
      REDIS_URL: redis://redis:6379/0
      POSTGRES_PASSWORD: "" # the superuser's, which the app must not have
    ports:
      - 127.0.0.1:8000:8000 # it speaks no TLS, so only a proxy on this machine should reach it
    volumes:
      - home:/var/lib/payoutdesk # holds the encryption key
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 2m
    init: true
    restart: unless-stopped
    stop_grace_period: 330s # lets the calls in flight finish
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:15-bookworm # the version of the image's pg_dump
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put it in .env}
    configs:
      - { source: create-database, target: /docker-entrypoint-initdb.d/payoutdesk.sql }
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1] # while it sets itself up, it answers only on a socket
      interval: 2s
      retries: 60
    shm_size: 256mb
    restart: unless-stopped

  redis:
    image: redis:7-bookworm
    command: [redis-server, --save, ""] # it stores nothing that matters
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
    restart: unless-stopped

configs:
  create-database:
    content: |
      CREATE ROLE payoutdesk LOGIN PASSWORD '${DATABASE_PASSWORD}';
      CREATE DATABASE payoutdesk OWNER payoutdesk;

volumes:
  home:
  database:
