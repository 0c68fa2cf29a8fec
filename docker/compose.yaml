# agent --[front]-- pgtether --[back]-- db
#
# The agent has no route to the database and never sees its password. See docs/docker.md.

name: pgtether

services:
  db:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD:?set it to the output of openssl rand -hex 16}
    volumes:
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql:ro
      - data:/var/lib/postgresql
    networks: [back]
    healthcheck:
      # Over TCP, which the server opens only after init.sql has run.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=app]
      interval: 2s
      retries: 30

  pgtether:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      PGTETHER_UPSTREAM: postgresql://app:${DB_PASSWORD}@db/app
      PGTETHER_SECRET: ${AGENT_SECRET:?set it to the output of openssl rand -hex 16}
      PGTETHER_ACCESS: ${AGENT_ACCESS:-read-only}
    volumes:
      - state:/var/lib/pgtether
    networks: [front, back]
    depends_on:
      db: {condition: service_healthy}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than drain_timeout, so that the proxy cancels what is left before it is killed.
    stop_grace_period: 15s
    restart: unless-stopped

  # psql stands in for your agent: docker compose run --rm agent
  agent:
    image: postgres:18
    profiles: [agent]
    user: nobody
    entrypoint: [sh, -c, 'exec psql "$$DATABASE_URL" "$$@"', psql]
    environment:
      DATABASE_URL: postgresql://agent:${AGENT_SECRET}@pgtether:6433/app
    networks: [front]
    depends_on:
      pgtether: {condition: service_healthy}

networks:
  front:
  back:
    internal: true

volumes:
  data:
  state:
