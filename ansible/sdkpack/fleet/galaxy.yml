namespace: sdkpack
name: fleet
version: 0.2.0
readme: README.md
authors: [sdkpack]
description: Installs, patches, rolls back and checks sdkpack bundles
license: [MIT]
