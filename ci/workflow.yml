# Copy this to .github/workflows/tierwise.yml, in a repository that holds a Tierwise project.
# requirements.txt there should name Tierwise, as in: tierwise @ git+URL@COMMIT
name: Tierwise matrix

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  PROJECT: . # the folder with tierwise.toml
  DIST: dist # the folder that it builds, which is `out` if tierwise.toml sets that
  # Where that folder is deployed, as in https://cdn.example.com/dist/. With this set, the artifact
  # holds the earlier releases too, so a deploy of it may delete all other files there.
  DEPLOYED_AT: ""

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt
      - run: |
          if [ -n "$DEPLOYED_AT" ]; then
            tierwise build --url "$DEPLOYED_AT" --keep-deployed
            tierwise releases --prune 10
          else
            tierwise build
          fi
        working-directory: ${{ env.PROJECT }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: ${{ env.PROJECT }}/${{ env.DIST }}
          include-hidden-files: true # for .htaccess

  tier:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        tier: [webgpu, webgl, wasm, compiled, wasm-single, slow-phone, private, heating, gpu-loss, offline]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: ${{ env.PROJECT }}/${{ env.DIST }}
      - run: tierwise matrix --tier "$TIER"
        working-directory: ${{ env.PROJECT }}
        env:
          TIER: ${{ matrix.tier }}
      - if: ${{ !cancelled() }}
        run: cat "$PROJECT/matrix-report/matrix.md" >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.tier }}
          path: ${{ env.PROJECT }}/matrix-report
