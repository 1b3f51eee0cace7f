version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      # Without the embedded field's name, identity.ID would read as the node's id.
      - linters: [staticcheck]
        text: 'QF1008: could remove embedded field "Cluster"'
formatters:
  enable:
    - gofmt
