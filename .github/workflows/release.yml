# Attaches the release archive to each tag such as v0.2.0.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  archive:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build on Debian 12
        run: docker run --rm -v "$PWD":/src -w /src rust:1.95-bookworm .ci/archive dist
      - name: Try it on a bare Debian 12
        run: |
          docker run --rm --security-opt seccomp=unconfined -v "$PWD/dist":/dist:ro -w /tmp debian:12-slim \
            sh -ec 'tar -xzf /dist/*.tar.gz --strip-components=1; bin/ioduel --quick'
      - name: Attach it to the tag
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md
          gh release upload "$GITHUB_REF_NAME" dist/*.tar.gz --clobber
