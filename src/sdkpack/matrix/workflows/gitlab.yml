# Checks the locks, audits them, builds and tests; on the default branch, also publishes.
# Set these CI/CD variables:
#   SDKPACK_REQUIREMENT  what pip installs: your wheel or git URL of sdkpack
#   SDKPACK_TEST_IMAGE   a container image to try the bundles in (optional)
#   SDKPACK_TARGET       for `publish --to` (optional), with SDKPACK_PUBLISH_TOKEN, masked
# It is one job, because the artifacts are too large to pass on. Its runner needs Python 3.11 or
# newer and, to test, podman or Docker with the job's folder on the engine's own host.
toolkits:
  retry: 1
  variables:
    SDKPACK_CACHE: .sdkpack-cache
  cache:
    key: sdkpack-downloads
    paths: [.sdkpack-cache/blobs]
  before_script:
    - python3 -m venv .venv
    - . .venv/bin/activate
    - pip install "${SDKPACK_REQUIREMENT:?set the variable SDKPACK_REQUIREMENT}"
  script:
    - sdkpack lock --check
    - sdkpack audit locks/*.json --fail-on high
    - sdkpack build
    - |
      if [ -n "$SDKPACK_TEST_IMAGE" ]; then
        for bundle in dist/*.sh; do sdkpack test "$bundle" --image "$SDKPACK_TEST_IMAGE" || exit 1; done
      fi
    - |
      if [ -n "$SDKPACK_TARGET" ] && [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        sdkpack publish dist --to "$SDKPACK_TARGET"
      fi
