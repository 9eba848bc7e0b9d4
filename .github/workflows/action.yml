# It shows that the action runs. It is no gate, since a pull request brings its own copy of the action.
name: Action
on:
  pull_request:
  push:
    branches: [main]
permissions: {}
jobs:
  assize:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7
        with:
          fetch-depth: 2
          persist-credentials: false
      # actionlint follows this form to the action, and checks that too.
      - uses: ./ # zizmor: ignore[self-repository]
        with:
          path: examples/passing
