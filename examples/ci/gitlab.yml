# Copy to .gitlab-ci.yml, with sdkpack.toml and locks/ at the top of the repository.
# Variables: SDKPACK_REQUIREMENT (what pip installs: your wheel or git URL of sdkpack), TARGET
# (for publish --to), IMAGE (to test in) and, masked and protected, SDKPACK_PUBLISH_TOKEN.
# One job, because the artifacts are too large to pass on. Its runner needs Python 3.11 or newer,
# and podman or Docker with the job's folder on the engine's own host, as a shell runner has.
toolkits:
  retry: 1
  cache:
    key: sdkpack-downloads
    paths: [.sdkpack-cache/blobs]
  before_script:
    - python3 -m venv .venv
    - . .venv/bin/activate
    - pip install "$SDKPACK_REQUIREMENT"
  script:
    - sdkpack build
    - for bundle in dist/*.sh; do sdkpack test "$bundle" --image "$IMAGE" || exit 1; done
    - |
      if [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        sdkpack publish dist --to "$TARGET"
      fi
