# One image for every service. Debian 12 has the Python and the LibreOffice that the tests run on.
ARG BASE=debian:12-slim

FROM ${BASE} AS system
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates cups-client curl fonts-crosextra-caladea fonts-crosextra-carlito fonts-dejavu-core \
        fonts-liberation2 libreoffice-writer python3 tzdata \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
RUN useradd --uid 10001 --user-group --create-home qjs && install -d -o qjs -g qjs /srv/firm

FROM system AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && python3 -m venv /opt/qjs
COPY . /source
RUN /opt/qjs/bin/pip install --no-cache-dir --constraint /source/requirements.txt /source
# Debian's pg_dump is older than the server, and so cannot read it. These are the programs that `qjs up` uses, each
# with the libraries that it looks for in ../lib.
RUN QJS_CACHE=/servers /opt/qjs/bin/python -m qjs_infra.embedded.packages \
    && cd /servers/servers-*/lib \
    && install -D -t /opt/postgresql/bin ../bin/pg_dump ../bin/pg_restore ../bin/psql \
    && install -D -t /opt/postgresql/lib \
        $(ldd ../bin/pg_dump ../bin/pg_restore ../bin/psql | awk '$3 ~ "^/servers/" {print $1}' | sort -u)

FROM system
COPY --from=build /opt /opt
ENV PATH=/opt/qjs/bin:/opt/postgresql/bin:/usr/local/bin:/usr/bin:/bin HOME=/home/qjs LANG=C.UTF-8
USER 10001:10001
WORKDIR /home/qjs
CMD ["qjs", "--help"]
