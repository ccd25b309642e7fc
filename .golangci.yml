version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        library:
          files: ["**/bucket/**", "**/coordinator/**", "**/decision/**", "**/lua/**", "!$test"]
          deny:
            - { pkg: github.com/alicebob/miniredis, desc: &light a program that imports the library must not link it }
            - { pkg: github.com/prometheus, desc: *light }
            - { pkg: github.com/spf13, desc: *light }
    errcheck:
      exclude-functions:
        - (*go.uber.org/zap.Logger).Sync
    gocritic:
      disabled-checks: [argOrder, mapKey] # guesses from spelling, wrong about parsers and their tests
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling # Close, Flush, Remove and printing
    rules:
      - path: _test\.go
        linters: [bodyclose, gocognit]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
