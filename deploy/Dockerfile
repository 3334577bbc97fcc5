# From the repository's root: docker build -f deploy/Dockerfile -t mcp-coroner .
FROM rust:1.95-bookworm AS build
# npm only fetches DuckDB's prebuilt library.
RUN apt-get update && apt-get install --yes --no-install-recommends npm
WORKDIR /source
COPY . .
RUN make build

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /data
COPY --from=build /source/target/release/coroner /source/target/release/libduckdb.so /opt/coroner/
ENV PATH=/opt/coroner:$PATH \
    CORONER_SERVER__DATA=/data \
    CORONER_SERVER__GRPC=0.0.0.0:4317 \
    CORONER_SERVER__HTTP=0.0.0.0:4318 \
    CORONER_SERVER__UI=0.0.0.0:4319
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 4317 4318 4319
ENTRYPOINT ["coroner"]
CMD ["serve"]
