name: Publish images

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        service: [telegram, slack, discord, admin]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(python3 -c 'import common; print(common.__version__)')"
      # With an empty value, the login would send this job's token to Docker's default registry.
      - name: Check that the repository variable IMAGE_REGISTRY is set
        env:
          IMAGE_REGISTRY: ${{ vars.IMAGE_REGISTRY }}
        run: test -n "$IMAGE_REGISTRY"
      - uses: docker/setup-qemu-action@v4
      - uses: docker/setup-buildx-action@v4
      - uses: docker/login-action@v4
        with:
          registry: ${{ vars.IMAGE_REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: metadata
        uses: docker/metadata-action@v6
        with:
          images: ${{ vars.IMAGE_REGISTRY }}/${{ github.repository }}-${{ matrix.service }}
          labels: org.opencontainers.image.title=otw-chat-${{ matrix.service }}
          tags: |
            type=semver,pattern={{version}}
            type=semver,pattern={{major}}.{{minor}}
      - uses: docker/build-push-action@v7
        with:
          context: .
          file: deploy/Dockerfile
          build-args: PLATFORM=${{ matrix.service }}
          platforms: linux/amd64,linux/arm64
          tags: ${{ steps.metadata.outputs.tags }}
          labels: ${{ steps.metadata.outputs.labels }}
          push: true
