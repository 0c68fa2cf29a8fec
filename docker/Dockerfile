# Build from the top of the checkout: docker build -f docker/Dockerfile -t pgtether .

ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts scripts
RUN scripts/install build
COPY . .
ARG CMAKE_OPTIONS=
RUN cmake --preset release ${CMAKE_OPTIONS} && cmake --build --preset release \
    && strip build/release/pgtether
# The binary says which libraries it needs, apart from the two that it loads on demand.
RUN objdump --private-headers build/release/pgtether \
    | awk '$1 == "NEEDED" {print "*-linux-gnu*/" $2}' \
    | xargs dpkg-query --search | cut -d : -f 1 | sort -u >runtime-packages

FROM ${BASE}
COPY --from=build /src/runtime-packages /usr/share/doc/pgtether/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs apt-get install --yes --no-install-recommends \
        ca-certificates libcurl4 libpq5 </usr/share/doc/pgtether/runtime-packages \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 pgtether \
    && useradd --uid 10001 --gid pgtether --home-dir /var/lib/pgtether \
        --shell /usr/sbin/nologin pgtether \
    && install --directory --owner pgtether --group pgtether --mode 700 /var/lib/pgtether
COPY LICENSE /usr/share/doc/pgtether/
COPY docker/healthcheck /usr/local/bin/pgtether-healthcheck
COPY --from=build /src/build/release/pgtether /usr/local/bin/

# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
ENV PGTETHER_LISTEN=*:6433 XDG_STATE_HOME=/var/lib
VOLUME /var/lib/pgtether
EXPOSE 6433
HEALTHCHECK --interval=5s --timeout=3s CMD ["pgtether-healthcheck"]
ENTRYPOINT ["pgtether"]
CMD ["serve"]
