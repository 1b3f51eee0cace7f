# From the repository's root: docker build -f deploy/Dockerfile -t lockd .

FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod \
    mkdir -p /out/data \
 && cp /etc/ssl/certs/ca-certificates.crt /out/ \
 && CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/lockd ./cmd/lockd

FROM scratch
# The certificate authorities are for https webhooks.
COPY --from=build /out/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/lockd /usr/local/bin/lockd
COPY --from=build --chown=65532:65532 /out/data /var/lib/lockd
USER 65532:65532
# These addresses are not loopback, so the node will not start without secrets.
ENV PATH=/usr/local/bin \
    LOCKD_DATA_DIR=/var/lib/lockd/data \
    LOCKD_HTTP=0.0.0.0:7400 \
    LOCKD_CLUSTER=0.0.0.0:7401
VOLUME /var/lib/lockd
EXPOSE 7400 7401 7401/udp
ENTRYPOINT ["lockd"]
CMD ["serve"]
