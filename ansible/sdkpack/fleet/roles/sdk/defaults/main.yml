# install, upgrade, patch, rollback, remove, verify, doctor, check or status
sdkpack_action: install
# Files or folders on the controller.
sdkpack_bundles: []
# The SDKs to act on, such as [cuda]. Default: all that sdkpack_bundles has. Others are skipped.
sdkpack_packages: "{{ sdkpack_at_hand | map(attribute='sdk') | unique | list }}"
# Each SDK's prefix is a folder in this one.
sdkpack_root: /opt/sdkpack
sdkpack_staging: "{{ sdkpack_root }}/.bundles"
# Default: ask the host.
sdkpack_chip: ""
sdkpack_components: []
sdkpack_allow_older: false
sdkpack_require_device: false
# Also: sdkpack_require_signer, a file on the host; sdkpack_generation, for a rollback.
