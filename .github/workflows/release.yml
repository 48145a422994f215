name: release

on:
  push:
    tags: ["v*"]

jobs:
  package:
    strategy:
      matrix:
        # The oldest that there are, since the binary needs their glibc.
        machine: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95
      - run: scripts/package
      - run: scripts/check-install wheel tarball
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.machine }}
          path: target/packages

  publish:
    needs: package
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          rm SHA256SUMS
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft -- *
        env:
          GH_TOKEN: ${{ github.token }}
