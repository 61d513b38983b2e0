# Checks the locks, audits them, builds and tests; on the default branch, also publishes.
# Set these variables in the repository's settings:
#   SDKPACK_REQUIREMENT  what pip installs: your wheel or git URL of sdkpack
#   SDKPACK_TEST_IMAGE   a container image to try the bundles in (optional)
#   SDKPACK_TARGET       for `publish --to` (optional), with the secret SDKPACK_PUBLISH_TOKEN
name: sdkpack

on:
  push:
    branches: [main, master]
  pull_request:

permissions:
  contents: read

jobs:
  toolkits:
    runs-on: ubuntu-latest # toolkits are large; a runner of your own may be needed
    env:
      SDKPACK_CACHE: .sdkpack-cache
      REQUIREMENT: ${{ vars.SDKPACK_REQUIREMENT }}
      TARGET: ${{ vars.SDKPACK_TARGET }}
      IMAGE: ${{ vars.SDKPACK_TEST_IMAGE }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install sdkpack
        run: python -m pip install "${REQUIREMENT:?set the variable SDKPACK_REQUIREMENT}"
      - name: Check the locks
        run: sdkpack lock --check
      - name: Audit
        run: sdkpack audit locks/*.json --fail-on high
      - uses: actions/cache@v5
        with:
          path: .sdkpack-cache/blobs
          key: sdkpack-${{ hashFiles('locks/*.json') }}
          restore-keys: sdkpack-
      - name: Build
        run: sdkpack build
      - name: Test
        if: env.IMAGE != ''
        run: for bundle in dist/*.sh; do sdkpack test "$bundle" --image "$IMAGE"; done
      - name: Publish
        if: github.event_name == 'push' && env.TARGET != ''
        env:
          SDKPACK_PUBLISH_TOKEN: ${{ secrets.SDKPACK_PUBLISH_TOKEN }}
        run: sdkpack publish dist --to "$TARGET"
