# Copy to .github/workflows/, with sdkpack.toml and locks/ at the top of the repository.
# Variables: SDKPACK_REQUIREMENT (what pip installs: your wheel or git URL of sdkpack),
# SDKPACK_TARGET (for publish --to) and SDKPACK_TEST_IMAGE. Secret: SDKPACK_PUBLISH_TOKEN.
name: toolkits

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  toolkits:
    runs-on: ubuntu-latest # toolkits are large; a runner of your own may be needed
    env:
      REQUIREMENT: ${{ vars.SDKPACK_REQUIREMENT }}
      TARGET: ${{ vars.SDKPACK_TARGET }}
      IMAGE: ${{ vars.SDKPACK_TEST_IMAGE }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install "$REQUIREMENT"
      - name: Find the cache key
        id: plan
        run: echo "key=$(sdkpack --dry-run --json | jq -r .key)" >>"$GITHUB_OUTPUT"
      - uses: actions/cache@v5
        with:
          path: .sdkpack-cache/blobs
          key: sdkpack-${{ steps.plan.outputs.key }}
          restore-keys: sdkpack-
      - name: Build
        run: sdkpack build
      - name: Test
        run: for bundle in dist/*.sh; do sdkpack test "$bundle" --image "$IMAGE"; done
      - name: Publish
        if: github.event_name == 'push'
        env:
          SDKPACK_PUBLISH_TOKEN: ${{ secrets.SDKPACK_PUBLISH_TOKEN }}
        run: sdkpack publish dist --to "$TARGET"
