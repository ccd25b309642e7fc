openapi: 3.0.3
info:
  title: ratebudget
  version: "1"
  description: >-
    The JSON API of `ratebudget serve`. An empty body counts as `{}`, an unknown field is refused, and a body
    may be at most 1 MiB. Calls tagged `admin` need the admin token, if one is set. api.md describes the proxy.
servers:
  - url: http://127.0.0.1:8429
security: [{}, token: []]
tags:
  - {name: status, description: Reading a budget.}
  - {name: permits, description: Spending a budget from any language.}
  - {name: admin, description: "Changing a budget, and what is private."}
  - {name: monitoring, description: Probes and metrics.}

paths:
  /-/v1/budgets:
    get:
      operationId: listBudgets
      tags: [status]
      summary: Every budget in the store
      responses:
        "200":
          description: The budgets, by name. One that cannot be read has `error`.
          content:
            application/json:
              schema:
                type: object
                required: [store, budgets]
                properties:
                  store: {type: string}
                  budgets: {type: array, items: {$ref: "#/components/schemas/Status"}}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: getBudget
      tags: [status]
      summary: One budget, as the whole fleet has it
      parameters:
        - {name: model, in: query, description: Count only what covers this model., schema: {type: string}}
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: applyBudget
      tags: [admin]
      summary: Create a budget, or outrank what its workers declare
      parameters: [$ref: "#/components/parameters/by", $ref: "#/components/parameters/reason"]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Spec"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteBudget
      tags: [admin]
      summary: Remove a budget, but for its log and dead letters
      parameters: [$ref: "#/components/parameters/by", $ref: "#/components/parameters/reason"]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/log:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: listEvents
      tags: [status]
      summary: The budget's log
      parameters: [$ref: "#/components/parameters/limit"]
      responses:
        "200":
          description: The events, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/acquire:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: acquire
      tags: [permits]
      summary: Wait in line for a permit
      description: A client that disconnects leaves the line. A refusal is a 429 that says when to come back.
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Call"
                - type: object
                  properties:
                    cost: {$ref: "#/components/schemas/Cost"}
                    priority: {$ref: "#/components/schemas/Priority"}
                    max_wait: {$ref: "#/components/schemas/Duration"}
                    try: {type: boolean, description: Take a permit only if it is free now.}
      responses:
        "200": {$ref: "#/components/responses/Permit"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/renew:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: renew
      tags: [permits]
      summary: Extend a permit
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [id], properties: {id: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/Permit"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/done:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: done
      tags: [permits]
      summary: End a permit with its real cost
      description: Units that `cost` leaves out keep their estimate. A second call changes nothing, and gets a 404.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id]
              properties:
                id: {type: string}
                cost: {$ref: "#/components/schemas/Cost"}
                response: {$ref: "#/components/schemas/Response"}
                cancel: {type: boolean, description: "The call was never made, so its whole cost goes back."}
      responses:
        "200": {$ref: "#/components/responses/Decided"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/observe:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: observe
      tags: [permits]
      summary: Tell the fleet what the upstream answered to a call made without a permit
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Call"
                - type: object
                  required: [response]
                  properties:
                    response: {$ref: "#/components/schemas/Response"}
      responses:
        "200": {$ref: "#/components/responses/Decided"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/record:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: record
      tags: [permits]
      summary: Count a call that has been made, even past the limits
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Call"
                - type: object
                  properties:
                    cost: {$ref: "#/components/schemas/Cost"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/pause:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: pause
      tags: [admin]
      summary: Stop the whole budget
      description: With no duration it backs off, for longer each time. It never shortens a pause.
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Author"
                - type: object
                  properties:
                    duration: {$ref: "#/components/schemas/Duration"}
      responses:
        "200":
          description: When the pause ends.
          content:
            application/json:
              schema: {type: object, required: [until], properties: {until: {$ref: "#/components/schemas/Time"}}}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/resume:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: resume
      tags: [admin]
      summary: End a pause
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Author"
                - type: object
                  properties:
                    force: {type: boolean, description: "Also lift the upstream's pauses, the breaker and a billing stop."}
      responses:
        "200":
          description: How many pauses it lifted, and how many need `force`.
          content:
            application/json:
              schema:
                type: object
                required: [lifted, kept]
                properties: {lifted: {type: integer}, kept: {type: integer}}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/set-limit:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: setLimit
      tags: [admin]
      summary: Override one limit
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Author"
                - type: object
                  required: [limit]
                  properties:
                    limit:
                      description: A whole limit, or a new number for the one request limit.
                      oneOf: [type: string, type: integer]
                      example: 100 requests/s
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/overrides:
    parameters: [$ref: "#/components/parameters/name"]
    delete:
      operationId: clearOverrides
      tags: [admin]
      summary: Undo every set-limit
      parameters: [$ref: "#/components/parameters/by", $ref: "#/components/parameters/reason"]
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/reset:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: reset
      tags: [admin]
      summary: Forget usage, pauses, learned limits and overrides
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Author"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/dead:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: listDeadLetters
      tags: [status]
      summary: The budget's dead letters, without their bodies
      parameters: [$ref: "#/components/parameters/limit"]
      responses:
        "200":
          description: The letters, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [letters]
                properties:
                  letters: {type: array, items: {$ref: "#/components/schemas/Letter"}}
        default: {$ref: "#/components/responses/Error"}

  /-/v1/budgets/{name}/dead/{id}:
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getDeadLetter
      tags: [admin]
      summary: One dead letter, whole
      responses:
        "200":
          description: The letter.
          content: {application/json: {schema: {$ref: "#/components/schemas/Letter"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: dropDeadLetter
      tags: [admin]
      summary: Remove a dead letter that nobody is replaying
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: metrics
      tags: [monitoring]
      summary: Prometheus metrics
      security: [{}, token: [], bearer: []]
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}

  /-/healthy:
    get:
      operationId: healthy
      tags: [monitoring]
      summary: Whether the process answers
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}

  /-/ready:
    get:
      operationId: ready
      tags: [monitoring]
      summary: Whether to send it calls; 503 once it is draining
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}

components:
  securitySchemes:
    token: {type: apiKey, in: header, name: Ratebudget-Token}
    bearer: {type: http, scheme: bearer}

  parameters:
    name: {name: name, in: path, required: true, schema: {type: string, maxLength: 64}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    by: {name: by, in: query, description: Who makes the change., schema: {type: string}}
    reason: {name: reason, in: query, schema: {type: string}}

  responses:
    Text:
      description: Plain text.
      content: {text/plain: {schema: {type: string}}}
    Done:
      description: It is done.
      content: {application/json: {schema: {type: object}}}
    Permit:
      description: A permit that any instance can renew or end.
      content:
        application/json:
          schema:
            type: object
            required: [id, expires_at]
            properties:
              id: {type: string}
              expires_at: {$ref: "#/components/schemas/Time"}
              waited_ms: {type: integer, description: From acquire only.}
    Decided:
      description: What the response means, if one was given.
      content:
        application/json:
          schema: {type: object, properties: {decision: {$ref: "#/components/schemas/Decision"}}}
    Change:
      description: What the call changed.
      content:
        application/json:
          schema:
            type: object
            required: [budget, created, changes, limits]
            properties:
              budget: {type: string}
              created: {type: boolean}
              changes: {type: array, items: {type: string}}
              limits: {$ref: "#/components/schemas/Limits"}
              outranked: {$ref: "#/components/schemas/Limits"}
    Error:
      description: A refusal or a fault.
      headers:
        Retry-After: {description: "retry_after_seconds, rounded up.", schema: {type: integer, minimum: 1}}
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [code, message]
                properties:
                  code:
                    type: string
                    enum: [invalid, cost_too_large, unauthorized, admin_only, unknown_host, cross_origin,
                      not_found, unknown_budget, unknown_permit, unknown_letter, method_not_allowed, letter_taken,
                      body_too_large, paused, limited, breaker_open, exhausted, overloaded,
                      internal, upstream_failed, draining, store_unavailable, cancelled]
                  message: {type: string}
                  retry_after_seconds: {type: number, description: Present when waiting can help.}

  schemas:
    Time: {type: string, format: date-time}
    Duration:
      description: Text with a unit, or a number of seconds; above zero.
      oneOf: [type: string, type: number]
      example: 30s
    Cost:
      description: Amounts by unit. `requests` is 1 unless it is given.
      type: object
      additionalProperties: {type: integer, format: int64, minimum: 0}
      example: {tokens: 1200}
    Limits: {type: array, items: {type: string}, example: [500 requests/min, 200k tokens/min per model]}
    Priority: {type: string, enum: [interactive, normal, background]}
    Author:
      type: object
      properties:
        by: {type: string, description: Who makes the change. The default is the client's address.}
        reason: {type: string}
    Call:
      type: object
      properties:
        workflow: {type: string, maxLength: 256}
        model: {type: string, maxLength: 256, description: "A model or, with a leading slash, a path."}
        key: {type: string, description: "The credential, or any name for it. Only a fingerprint is kept."}
        tool: {type: string, maxLength: 256, description: A label for the log.}
    Response:
      type: object
      required: [status]
      properties:
        status: {type: integer, minimum: 100, maximum: 599}
        headers: {type: object, additionalProperties: {oneOf: [type: string, type: number]}}
        body: {description: "The body or its start, as a string or as JSON."}
    Spec:
      description: A budget's settings as configuration.md has them, without `url` and `listen`.
      type: object
      additionalProperties: false
      properties:
        name: {type: string, description: "If given, the one in the path."}
        preset: {type: string}
        limits: {$ref: "#/components/schemas/Limits"}
        headroom: {type: string, example: 5%}
        max_wait: {$ref: "#/components/schemas/Duration"}
        max_hold: {$ref: "#/components/schemas/Duration"}
        max_attempts: {type: integer, minimum: 1, maximum: 1000}
        default_delay: {$ref: "#/components/schemas/Duration"}
        max_backoff: {$ref: "#/components/schemas/Duration"}
        throttle_statuses: {type: array, items: {type: integer, minimum: 400, maximum: 599}}
        separate_keys: {type: boolean}
        media_tokens: {type: integer, minimum: 1, maximum: 1000000}
        on_outage: {type: string, enum: [share, refuse]}
        dead_letters: {type: boolean}
        keep_headers: {type: array, items: {type: string}}
        keep_query: {type: array, items: {type: string}}
        workflows:
          type: array
          items:
            type: object
            required: [name]
            properties:
              name: {type: string}
              priority: {$ref: "#/components/schemas/Priority"}
              weight: {type: number}
    Status:
      description: With `error`, only `budget`, `store` and `proxy` mean anything.
      type: object
      required: [budget, store, tier, pct, requests, limit, limits, backoff, pausedUntil, dead_letters]
      additionalProperties: false
      properties:
        budget: {type: string}
        store: {type: string}
        preset: {type: string}
        proxy: {type: string, description: "The path at which this server proxies the budget, if it does."}
        error: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        tier: {type: string, enum: [ok, cautious, throttled, critical, paused, ""]}
        pct: {type: number, description: "The use of the fullest rolling or calendar limit or, without one, of any."}
        requests: {type: integer, description: The use of the fullest request limit.}
        limit: {type: integer, description: That limit's amount.}
        limits: {type: array, nullable: true, items: {$ref: "#/components/schemas/LimitUse"}}
        outranked: {$ref: "#/components/schemas/Limits"}
        backoff:
          type: object
          properties: {consecutive: {type: integer}, last_backoff_ms: {type: integer}}
        pausedUntil: {type: string, format: date-time, nullable: true}
        pauses: {type: array, nullable: true, items: {$ref: "#/components/schemas/Pause"}}
        ramping: {type: boolean}
        waiting: {type: integer}
        line:
          type: array
          nullable: true
          items:
            type: object
            properties: {priority: {type: string}, workflow: {type: string}, waiting: {type: integer}, heads: {type: integer}}
        instances:
          type: array
          nullable: true
          items:
            type: object
            properties:
              name: {type: string}
              seen_at: {$ref: "#/components/schemas/Time"}
              waiting: {type: integer}
              share: {type: number, description: The fraction that it may spend if it loses the store.}
        usage:
          type: array
          nullable: true
          items:
            type: object
            properties:
              workflow: {type: string}
              model: {type: string}
              recent: {$ref: "#/components/schemas/Cost"}
              day: {$ref: "#/components/schemas/Cost"}
        history:
          description: The last five minutes, five seconds at a time.
          type: array
          nullable: true
          items:
            type: object
            properties: {at: {$ref: "#/components/schemas/Time"}, granted: {type: integer}, throttled: {type: integer}}
        dead_letters: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
        restored_at: {type: string, format: date-time, nullable: true}
    LimitUse:
      type: object
      additionalProperties: false
      properties:
        limit: {type: string}
        kind: {type: string, enum: [paced, rolling, burst, calendar, concurrent]}
        unit: {type: string}
        source: {type: string, enum: [declared, applied, set-limit, headers, throttles, start]}
        model: {type: string}
        key: {type: string, description: A fingerprint.}
        amount: {type: integer}
        used: {type: integer}
        pct: {type: number}
        room_in_ms: {type: integer}
    Pause:
      type: object
      additionalProperties: false
      properties:
        kind: {type: string, enum: [operator, server, backoff, restore, breaker, billing, exhausted]}
        model: {type: string}
        key: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
        probe_at: {$ref: "#/components/schemas/Time"}
        by: {type: string}
        reason: {type: string}
    Event:
      type: object
      required: [time, budget, kind, instance]
      properties:
        id: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        budget: {type: string}
        kind: {type: string, example: throttle}
        instance: {type: string}
        by: {type: string}
        reason: {type: string}
        model: {type: string}
        key: {type: string}
        workflow: {type: string}
        tool_name: {type: string}
        attempt: {type: integer}
        until: {$ref: "#/components/schemas/Time"}
        changes: {type: array, items: {type: string}}
        action: {type: string}
        status_code: {type: integer}
        retry_after_header: {type: string}
        computed_backoff_ms: {type: integer}
        jitter_applied: {type: boolean}
        clamp: {type: string}
        planned_retry_at: {$ref: "#/components/schemas/Time"}
        actual_retry_at: {$ref: "#/components/schemas/Time"}
    Letter:
      description: A task's payload, or an HTTP request, that the budget gave up on.
      type: object
      required: [id, time, reason, attempts, size]
      additionalProperties: false
      properties:
        id: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
        attempts: {type: integer}
        workflow: {type: string}
        model: {type: string}
        tool: {type: string}
        priority: {$ref: "#/components/schemas/Priority"}
        cost: {$ref: "#/components/schemas/Cost"}
        key: {type: string, description: A fingerprint.}
        idempotency_key: {type: string}
        size: {type: integer, description: The length of the payload or the body.}
        payload: {type: string, format: byte}
        request:
          type: object
          additionalProperties: false
          properties:
            method: {type: string}
            path: {type: string, description: "What follows the path of the budget's URL, unless `from_root`."}
            from_root: {type: boolean}
            query: {type: object, additionalProperties: {type: array, items: {type: string}}}
            omitted_query: {type: array, items: {type: string}, description: Parameters that were not kept.}
            header: {type: object, additionalProperties: {type: array, items: {type: string}}}
            body: {type: string, format: byte}
    Decision:
      description: decisions.md explains each field.
      type: object
      additionalProperties: false
      properties:
        action: {type: string, enum: [PROCEED, WAIT, ESCALATE]}
        should_retry: {type: boolean}
        retry_after_seconds: {type: number, nullable: true}
        retry_after_source: {type: string}
        delay_seconds: {type: number}
        backoff_ms: {type: integer}
        jitter_applied: {type: boolean}
        jitter_range_ms: {type: array, items: {type: integer}, minItems: 2, maxItems: 2}
        retry_at_iso8601: {type: string, format: date-time, nullable: true}
        feasible: {type: boolean}
        scope: {type: string, enum: [call, model, key, budget]}
        reason: {type: string}
        user_message: {type: string}
