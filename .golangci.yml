version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
    staticcheck:
      # Quick fixes are matters of taste; revive covers the doc comments.
      checks: [all, -QF*, -ST1000, -ST1003, -ST1020, -ST1021, -ST1022]
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(.*\.)?Close` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
