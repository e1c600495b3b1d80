name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: rust:1.95-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends jq umoci
      - run: .ci/release dist
      - run: .ci/release-check dist
      - run: .ci/action-check dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  # Apart from the build, so that no dependency's build script runs with the right to publish.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: .ci/publish dist
        env:
          GH_TOKEN: ${{ github.token }}
          IMAGE: ${{ vars.IMAGE || format('ghcr.io/{0}', github.repository) }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || (!vars.IMAGE && github.token) || '' }}
