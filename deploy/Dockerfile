# From the repository's root: docker build -f deploy/Dockerfile -t ratebudget .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH
WORKDIR /src
RUN --mount=type=bind,target=. \
    --mount=type=cache,target=/go/pkg/mod \
    --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags="-s -w" -o /out/ ./cmd/ratebudget ./deploy/probe

# Certificates and a user, but no shell and no package manager.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
EXPOSE 8429
HEALTHCHECK --interval=10s --timeout=3s CMD ["probe", "http://127.0.0.1:8429/-/healthy"]
ENTRYPOINT ["ratebudget"]
CMD ["serve"]
