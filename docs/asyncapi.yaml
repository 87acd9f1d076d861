# Generated from contracts/ by `make docs`.
asyncapi: 3.0.0
info: {title: QJS events, version: '1', description: 'Persistent CloudEvents 1.0 messages on RabbitMQ, delivered at least once. A channel''s address is its routing key, in which a name is in lower case
    with its dots as hyphens. An event that has a machine only sometimes then has it at the end of the address too; `x-binding-key` matches both forms. Later versions add events, fields and values, and
    take none away.'}
defaultContentType: application/cloudevents+json
channels:
  JobRequested:
    address: job.requested.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.requested.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobRequested:
        summary: A person, a rule or a step has asked for a run.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobRequested
          description: A person, a rule or a step has asked for a run.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobRequested}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at, by]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                by: {type: string, description: Who did it.}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
  JobWaiting:
    address: job.waiting.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.waiting.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobWaiting:
        summary: A run may not start yet.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobWaiting
          description: A run may not start yet.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobWaiting}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at, reason]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobDue:
    address: job.due.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.due.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobDue:
        summary: A run has its locks, and waits for a slot.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobDue
          description: A run has its locks, and waits for a slot.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobDue}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobStarted:
    address: job.started.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.started.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobStarted:
        summary: An executor has taken an attempt.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobStarted
          description: An executor has taken an attempt.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobStarted}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobRan:
    address: job.ran.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.ran.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobRan:
        summary: A run's steps have succeeded, and its report is being mailed.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobRan
          description: A run's steps have succeeded, and its report is being mailed.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobRan}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at, seconds]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                seconds: {type: number, description: From the first start to the end.}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                by: {type: string, description: Who did it.}
  JobSucceeded:
    address: job.succeeded.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.succeeded.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobSucceeded:
        summary: A run has ended as SUCCESS.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobSucceeded
          description: A run has ended as SUCCESS.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobSucceeded}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at, seconds]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                seconds: {type: number, description: From the first start to the end.}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                by: {type: string, description: Who did it.}
  JobFailed:
    address: job.failed.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.failed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobFailed:
        summary: A run has ended as ERROR.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobFailed
          description: A run has ended as ERROR.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobFailed}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at, cause]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobSkipped:
    address: job.skipped.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.skipped.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobSkipped:
        summary: A run has ended without starting.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobSkipped
          description: A run has ended without starting.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobSkipped}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at, cause]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobRetrying:
    address: job.retrying.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.retrying.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobRetrying:
        summary: An attempt has failed, and the run waits for the next.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobRetrying
          description: An attempt has failed, and the run waits for the next.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobRetrying}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobTerminating:
    address: job.terminating.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.terminating.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobTerminating:
        summary: A person has asked to stop a run.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobTerminating
          description: A person has asked to stop a run.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobTerminating}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at, by]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                by: {type: string, description: Who did it.}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
  JobSlow:
    address: job.slow.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.slow.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobSlow:
        summary: A run is taking longer than it should.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobSlow
          description: A run is taking longer than it should.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobSlow}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobLate:
    address: job.late.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.late.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobLate:
        summary: A run should have started by now.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobLate
          description: A run should have started by now.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobLate}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, attempt, due_at]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                attempt: {type: integer, description: From 1.}
                due_at: {type: string, description: 'When the run was due, or was asked for.', format: date-time}
                cause:
                  type: string
                  description: Why the run failed or was skipped.
                  examples: [exit, start, step, accounts, timeout, terminated, lost, mail, missed, held, inactive, deleted, overlap, dependency]
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                detail: {type: string, description: For people to read. Its wording may change.}
                exit_code: {type: integer, description: Of the last command.}
                seconds: {type: number, description: From the first start to the end.}
                by: {type: string, description: Who did it.}
  JobHeld:
    address: job.held.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.held.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobHeld:
        summary: A job was put on hold.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobHeld
          description: A job was put on hold.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobHeld}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, reason]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                reason:
                  type: string
                  description: Why the run waits, or the job is held.
                  examples: [paused, disabled, quiet, parent, machine, overlap, lock, retry, later, INIT-SETUP, MAN-USER, ERROR, ERROR-ONRE, ONE-TIME]
                run: {type: integer, description: The run's id.}
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  JobReleased:
    address: job.released.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.released.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobReleased:
        summary: A job's hold was lifted.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobReleased
          description: A job's hold was lifted.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobReleased}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, by]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  JobBroken:
    address: job.broken.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.broken.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobBroken:
        summary: A job's definition can no longer be used.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobBroken
          description: A job's definition can no longer be used.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobBroken}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, detail]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  JobCreated:
    address: job.created.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.created.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobCreated:
        summary: A job was defined.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobCreated
          description: A job was defined.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobCreated}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, revision, by]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                revision: {type: integer, description: 'Of the job''s definition, from 1.'}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  JobChanged:
    address: job.changed.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.changed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobChanged:
        summary: A job's definition was changed.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobChanged
          description: A job's definition was changed.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobChanged}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, revision, by]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                revision: {type: integer, description: 'Of the job''s definition, from 1.'}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  JobDeleted:
    address: job.deleted.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: job.deleted.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      JobDeleted:
        summary: A job was deleted.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: JobDeleted
          description: A job was deleted.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.JobDeleted}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, by]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  FileSetAside:
    address: file.set.aside.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: file.set.aside.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      FileSetAside:
        summary: A watched file was moved out of the way.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: FileSetAside
          description: A watched file was moved out of the way.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.FileSetAside}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, detail]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  BatchRequested:
    address: batch.requested
    x-binding-key: batch.requested.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      BatchRequested:
        summary: A batch is to begin, or to go on.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: BatchRequested
          description: A batch is to begin, or to go on.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.BatchRequested}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [batch, trigger]
              properties:
                batch: {type: integer, description: The batch's number.}
                trigger: {type: string, description: The trigger whose rules are applied.}
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                by: {type: string, description: Who did it.}
  BatchOpened:
    address: batch.opened
    x-binding-key: batch.opened.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      BatchOpened:
        summary: A batch has found its matches.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: BatchOpened
          description: A batch has found its matches.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.BatchOpened}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [batch, trigger, matches]
              properties:
                batch: {type: integer, description: The batch's number.}
                trigger: {type: string, description: The trigger whose rules are applied.}
                matches: {type: integer, description: How many rows the batch found.}
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
  BatchEnded:
    address: batch.ended
    x-binding-key: batch.ended.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      BatchEnded:
        summary: A batch has ended.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: BatchEnded
          description: A batch has ended.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.BatchEnded}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [batch, trigger, status]
              properties:
                batch: {type: integer, description: The batch's number.}
                trigger: {type: string, description: The trigger whose rules are applied.}
                status:
                  type: string
                  description: How the batch ended.
                  examples: [opening, applying, closing, done, failed, stopped, refused, undoing, undone]
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                detail: {type: string, description: For people to read. Its wording may change.}
  BatchStopping:
    address: batch.stopping
    x-binding-key: batch.stopping.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      BatchStopping:
        summary: A person has asked to stop a batch.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: BatchStopping
          description: A person has asked to stop a batch.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.BatchStopping}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [batch, by]
              properties:
                batch: {type: integer, description: The batch's number.}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  BatchUndoing:
    address: batch.undoing
    x-binding-key: batch.undoing.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      BatchUndoing:
        summary: A person has asked to undo a batch.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: BatchUndoing
          description: A person has asked to undo a batch.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.BatchUndoing}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [batch, by]
              properties:
                batch: {type: integer, description: The batch's number.}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  BatchUndone:
    address: batch.undone
    x-binding-key: batch.undone.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      BatchUndone:
        summary: A batch's changes were put back.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: BatchUndone
          description: A batch's changes were put back.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.BatchUndone}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [batch, by]
              properties:
                batch: {type: integer, description: The batch's number.}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  DocumentReviewed:
    address: document.reviewed
    x-binding-key: document.reviewed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      DocumentReviewed:
        summary: A document has passed or failed its review.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: DocumentReviewed
          description: A document has passed or failed its review.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.DocumentReviewed}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  RuleFailed:
    address: rule.failed
    x-binding-key: rule.failed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      RuleFailed:
        summary: A batch of changed fields has failed.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: RuleFailed
          description: A batch of changed fields has failed.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.RuleFailed}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [batch, trigger, detail]
              properties:
                batch: {type: integer, description: The batch's number.}
                trigger: {type: string, description: The trigger whose rules are applied.}
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  ErrandAsked:
    address: errand.asked
    x-binding-key: errand.asked.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      ErrandAsked:
        summary: A service was asked for something, such as a preview, a check or an undo.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: ErrandAsked
          description: A service was asked for something, such as a preview, a check or an undo.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.ErrandAsked}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [detail]
              properties:
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  AccountTriggered:
    address: account.triggered.{trigger}
    parameters:
      trigger: {description: From data.trigger.}
    x-binding-key: account.triggered.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.accounts, type: topic, durable: true}
    messages:
      AccountTriggered:
        summary: A trigger's rules were applied to an account.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: AccountTriggered
          description: A trigger's rules were applied to an account.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.AccountTriggered}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [account, trigger, batch, run]
              properties:
                account: {type: string, description: The account's key.}
                trigger: {type: string, description: The trigger whose rules are applied.}
                batch: {type: integer, description: The batch's number.}
                run:
                  type: [integer, 'null']
                  description: The run's id; null for a batch of changed fields.
  RowFound:
    address: row.found.{name}
    parameters:
      name: {description: From data.name.}
    x-binding-key: row.found.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      RowFound:
        summary: An `events` step has found a new row.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: RowFound
          description: An `events` step has found a new row.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.RowFound}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [job, job_id, machine, run, name, row]
              properties:
                job: {type: string, description: The job's name at that time.}
                job_id: {type: integer, description: 'The job''s number, which outlasts a change of name.'}
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                run: {type: integer, description: The run's id.}
                name: {type: string, description: The name that the `events` step gives.}
                row: {type: object, description: 'The query''s row, by column.'}
  SubscriberChanged:
    address: subscriber.changed
    x-binding-key: subscriber.changed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SubscriberChanged:
        summary: A subscriber was added or removed, or given a replay or a new password.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SubscriberChanged
          description: A subscriber was added or removed, or given a replay or a new password.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SubscriberChanged}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  MachineOnline:
    address: machine.online.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: machine.online.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      MachineOnline:
        summary: A machine's first executor has started.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: MachineOnline
          description: A machine's first executor has started.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.MachineOnline}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [machine]
              properties:
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  MachineOffline:
    address: machine.offline.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: machine.offline.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      MachineOffline:
        summary: A machine's last executor was shut down.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: MachineOffline
          description: A machine's last executor was shut down.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.MachineOffline}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [machine]
              properties:
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  MachineSilent:
    address: machine.silent.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: machine.silent.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      MachineSilent:
        summary: A machine's last executor has stopped answering.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: MachineSilent
          description: A machine's last executor has stopped answering.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.MachineSilent}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [machine]
              properties:
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  ExecutorSwitched:
    address: executor.switched.{machine}
    parameters:
      machine: {description: From data.machine.}
    x-binding-key: executor.switched.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      ExecutorSwitched:
        summary: An executor was paused, ended, killed, resumed or resized.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: ExecutorSwitched
          description: An executor was paused, ended, killed, resumed or resized.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.ExecutorSwitched}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [machine, by, detail]
              properties:
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  ServiceSwitched:
    address: service.switched
    x-binding-key: service.switched.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      ServiceSwitched:
        summary: A service was disabled or enabled.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: ServiceSwitched
          description: A service was disabled or enabled.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.ServiceSwitched}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [service, by, detail]
              properties:
                service:
                  type: string
                  description: The service.
                  examples: [dispatcher, notifier, mail, qfilestep, console]
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  ServiceFailed:
    address: service.failed
    x-binding-key: service.failed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      ServiceFailed:
        summary: A service or a machine is in trouble, or has stopped answering.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: ServiceFailed
          description: A service or a machine is in trouble, or has stopped answering.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.ServiceFailed}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: []
              properties:
                service:
                  type: string
                  description: The service.
                  examples: [dispatcher, notifier, mail, qfilestep, console]
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                detail: {type: string, description: For people to read. Its wording may change.}
  ServiceRecovered:
    address: service.recovered
    x-binding-key: service.recovered.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      ServiceRecovered:
        summary: A service or a machine works again.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: ServiceRecovered
          description: A service or a machine works again.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.ServiceRecovered}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: []
              properties:
                service:
                  type: string
                  description: The service.
                  examples: [dispatcher, notifier, mail, qfilestep, console]
                machine: {type: string, description: 'The machine or, until one is chosen, what the job asks for.'}
                detail: {type: string, description: For people to read. Its wording may change.}
  SchedulerPaused:
    address: scheduler.paused
    x-binding-key: scheduler.paused.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SchedulerPaused:
        summary: The scheduler was paused.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SchedulerPaused
          description: The scheduler was paused.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SchedulerPaused}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  SchedulerResumed:
    address: scheduler.resumed
    x-binding-key: scheduler.resumed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SchedulerResumed:
        summary: The scheduler's pause has ended.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SchedulerResumed
          description: The scheduler's pause has ended.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SchedulerResumed}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  SchedulerReset:
    address: scheduler.reset
    x-binding-key: scheduler.reset.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SchedulerReset:
        summary: The scheduler was reset.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SchedulerReset
          description: The scheduler was reset.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SchedulerReset}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  SchedulerReturned:
    address: scheduler.returned
    x-binding-key: scheduler.returned.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SchedulerReturned:
        summary: A dispatcher is running after a time with none.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SchedulerReturned
          description: A dispatcher is running after a time with none.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SchedulerReturned}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [detail]
              properties:
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  SchedulerRestored:
    address: scheduler.restored
    x-binding-key: scheduler.restored.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SchedulerRestored:
        summary: The installation was restored from a backup, and is paused.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SchedulerRestored
          description: The installation was restored from a backup, and is paused.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SchedulerRestored}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  BackupTaken:
    address: backup.taken
    x-binding-key: backup.taken.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      BackupTaken:
        summary: A backup of the installation was taken.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: BackupTaken
          description: A backup of the installation was taken.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.BackupTaken}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  SchedulerSilent:
    address: scheduler.silent
    x-binding-key: scheduler.silent.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SchedulerSilent:
        summary: Jobs are due, and no dispatcher is running.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SchedulerSilent
          description: Jobs are due, and no dispatcher is running.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SchedulerSilent}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [detail]
              properties:
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  ClockJumped:
    address: clock.jumped
    x-binding-key: clock.jumped.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      ClockJumped:
        summary: The database's clock has jumped.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: ClockJumped
          description: The database's clock has jumped.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.ClockJumped}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [detail]
              properties:
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  DeliveryFailed:
    address: delivery.failed
    x-binding-key: delivery.failed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      DeliveryFailed:
        summary: A mail or a webhook was given up.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: DeliveryFailed
          description: A mail or a webhook was given up.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.DeliveryFailed}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [detail]
              properties:
                detail: {type: string, description: For people to read. Its wording may change.}
                by: {type: string, description: Who did it.}
  DeliveryRepeated:
    address: delivery.repeated
    x-binding-key: delivery.repeated.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      DeliveryRepeated:
        summary: A person has had a delivery sent again.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: DeliveryRepeated
          description: A person has had a delivery sent again.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.DeliveryRepeated}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  DeliveryCancelled:
    address: delivery.cancelled
    x-binding-key: delivery.cancelled.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      DeliveryCancelled:
        summary: A person has cancelled deliveries that were waiting.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: DeliveryCancelled
          description: A person has cancelled deliveries that were waiting.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.DeliveryCancelled}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  MailTested:
    address: mail.tested
    x-binding-key: mail.tested.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      MailTested:
        summary: A person has had a mail server tested.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: MailTested
          description: A person has had a mail server tested.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.MailTested}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  ConfigurationChanged:
    address: configuration.changed
    x-binding-key: configuration.changed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      ConfigurationChanged:
        summary: A definition other than a job's was changed.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: ConfigurationChanged
          description: A definition other than a job's was changed.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.ConfigurationChanged}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  SecretChanged:
    address: secret.changed
    x-binding-key: secret.changed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SecretChanged:
        summary: A secret was set or deleted.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SecretChanged
          description: A secret was set or deleted.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SecretChanged}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  UserChanged:
    address: user.changed
    x-binding-key: user.changed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      UserChanged:
        summary: A user was added, changed or removed, or given a sign-in link.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: UserChanged
          description: A user was added, changed or removed, or given a sign-in link.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.UserChanged}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  UserSignedIn:
    address: user.signed.in
    x-binding-key: user.signed.in.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      UserSignedIn:
        summary: Someone signed in to the console.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: UserSignedIn
          description: Someone signed in to the console.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.UserSignedIn}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  UserSignedOut:
    address: user.signed.out
    x-binding-key: user.signed.out.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      UserSignedOut:
        summary: Someone signed out of the console.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: UserSignedOut
          description: Someone signed out of the console.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.UserSignedOut}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  SignInRefused:
    address: sign.in.refused
    x-binding-key: sign.in.refused.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      SignInRefused:
        summary: An attempt to sign in was turned away.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: SignInRefused
          description: An attempt to sign in was turned away.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.SignInRefused}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
  TokenChanged:
    address: token.changed
    x-binding-key: token.changed.#
    bindings:
      amqp:
        is: routingKey
        exchange: {name: qjs.events, type: topic, durable: true}
    messages:
      TokenChanged:
        summary: A token, or a machine's credential, was issued or revoked.
        payload:
          $schema: http://json-schema.org/draft-07/schema#
          title: TokenChanged
          description: A token, or a machine's credential, was issued or revoked.
          type: object
          required: [specversion, id, source, type, time, datacontenttype, data]
          properties:
            specversion: {type: string, const: '1.0'}
            id: {type: string, description: The same each time that the event is delivered.}
            source: {type: string, description: The installation.}
            type: {type: string, const: qjs.TokenChanged}
            time: {type: string, format: date-time}
            datacontenttype: {type: string, const: application/json}
            data:
              type: object
              required: [by, detail]
              properties:
                by: {type: string, description: Who did it.}
                detail: {type: string, description: For people to read. Its wording may change.}
operations:
  sendJobRequested:
    action: send
    channel: {$ref: '#/channels/JobRequested'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobWaiting:
    action: send
    channel: {$ref: '#/channels/JobWaiting'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobDue:
    action: send
    channel: {$ref: '#/channels/JobDue'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobStarted:
    action: send
    channel: {$ref: '#/channels/JobStarted'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobRan:
    action: send
    channel: {$ref: '#/channels/JobRan'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobSucceeded:
    action: send
    channel: {$ref: '#/channels/JobSucceeded'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobFailed:
    action: send
    channel: {$ref: '#/channels/JobFailed'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobSkipped:
    action: send
    channel: {$ref: '#/channels/JobSkipped'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobRetrying:
    action: send
    channel: {$ref: '#/channels/JobRetrying'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobTerminating:
    action: send
    channel: {$ref: '#/channels/JobTerminating'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobSlow:
    action: send
    channel: {$ref: '#/channels/JobSlow'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobLate:
    action: send
    channel: {$ref: '#/channels/JobLate'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobHeld:
    action: send
    channel: {$ref: '#/channels/JobHeld'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobReleased:
    action: send
    channel: {$ref: '#/channels/JobReleased'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobBroken:
    action: send
    channel: {$ref: '#/channels/JobBroken'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobCreated:
    action: send
    channel: {$ref: '#/channels/JobCreated'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobChanged:
    action: send
    channel: {$ref: '#/channels/JobChanged'}
    bindings:
      amqp: {deliveryMode: 2}
  sendJobDeleted:
    action: send
    channel: {$ref: '#/channels/JobDeleted'}
    bindings:
      amqp: {deliveryMode: 2}
  sendFileSetAside:
    action: send
    channel: {$ref: '#/channels/FileSetAside'}
    bindings:
      amqp: {deliveryMode: 2}
  sendBatchRequested:
    action: send
    channel: {$ref: '#/channels/BatchRequested'}
    bindings:
      amqp: {deliveryMode: 2}
  sendBatchOpened:
    action: send
    channel: {$ref: '#/channels/BatchOpened'}
    bindings:
      amqp: {deliveryMode: 2}
  sendBatchEnded:
    action: send
    channel: {$ref: '#/channels/BatchEnded'}
    bindings:
      amqp: {deliveryMode: 2}
  sendBatchStopping:
    action: send
    channel: {$ref: '#/channels/BatchStopping'}
    bindings:
      amqp: {deliveryMode: 2}
  sendBatchUndoing:
    action: send
    channel: {$ref: '#/channels/BatchUndoing'}
    bindings:
      amqp: {deliveryMode: 2}
  sendBatchUndone:
    action: send
    channel: {$ref: '#/channels/BatchUndone'}
    bindings:
      amqp: {deliveryMode: 2}
  sendDocumentReviewed:
    action: send
    channel: {$ref: '#/channels/DocumentReviewed'}
    bindings:
      amqp: {deliveryMode: 2}
  sendRuleFailed:
    action: send
    channel: {$ref: '#/channels/RuleFailed'}
    bindings:
      amqp: {deliveryMode: 2}
  sendErrandAsked:
    action: send
    channel: {$ref: '#/channels/ErrandAsked'}
    bindings:
      amqp: {deliveryMode: 2}
  sendAccountTriggered:
    action: send
    channel: {$ref: '#/channels/AccountTriggered'}
    bindings:
      amqp: {deliveryMode: 2}
  sendRowFound:
    action: send
    channel: {$ref: '#/channels/RowFound'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSubscriberChanged:
    action: send
    channel: {$ref: '#/channels/SubscriberChanged'}
    bindings:
      amqp: {deliveryMode: 2}
  sendMachineOnline:
    action: send
    channel: {$ref: '#/channels/MachineOnline'}
    bindings:
      amqp: {deliveryMode: 2}
  sendMachineOffline:
    action: send
    channel: {$ref: '#/channels/MachineOffline'}
    bindings:
      amqp: {deliveryMode: 2}
  sendMachineSilent:
    action: send
    channel: {$ref: '#/channels/MachineSilent'}
    bindings:
      amqp: {deliveryMode: 2}
  sendExecutorSwitched:
    action: send
    channel: {$ref: '#/channels/ExecutorSwitched'}
    bindings:
      amqp: {deliveryMode: 2}
  sendServiceSwitched:
    action: send
    channel: {$ref: '#/channels/ServiceSwitched'}
    bindings:
      amqp: {deliveryMode: 2}
  sendServiceFailed:
    action: send
    channel: {$ref: '#/channels/ServiceFailed'}
    bindings:
      amqp: {deliveryMode: 2}
  sendServiceRecovered:
    action: send
    channel: {$ref: '#/channels/ServiceRecovered'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSchedulerPaused:
    action: send
    channel: {$ref: '#/channels/SchedulerPaused'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSchedulerResumed:
    action: send
    channel: {$ref: '#/channels/SchedulerResumed'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSchedulerReset:
    action: send
    channel: {$ref: '#/channels/SchedulerReset'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSchedulerReturned:
    action: send
    channel: {$ref: '#/channels/SchedulerReturned'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSchedulerRestored:
    action: send
    channel: {$ref: '#/channels/SchedulerRestored'}
    bindings:
      amqp: {deliveryMode: 2}
  sendBackupTaken:
    action: send
    channel: {$ref: '#/channels/BackupTaken'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSchedulerSilent:
    action: send
    channel: {$ref: '#/channels/SchedulerSilent'}
    bindings:
      amqp: {deliveryMode: 2}
  sendClockJumped:
    action: send
    channel: {$ref: '#/channels/ClockJumped'}
    bindings:
      amqp: {deliveryMode: 2}
  sendDeliveryFailed:
    action: send
    channel: {$ref: '#/channels/DeliveryFailed'}
    bindings:
      amqp: {deliveryMode: 2}
  sendDeliveryRepeated:
    action: send
    channel: {$ref: '#/channels/DeliveryRepeated'}
    bindings:
      amqp: {deliveryMode: 2}
  sendDeliveryCancelled:
    action: send
    channel: {$ref: '#/channels/DeliveryCancelled'}
    bindings:
      amqp: {deliveryMode: 2}
  sendMailTested:
    action: send
    channel: {$ref: '#/channels/MailTested'}
    bindings:
      amqp: {deliveryMode: 2}
  sendConfigurationChanged:
    action: send
    channel: {$ref: '#/channels/ConfigurationChanged'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSecretChanged:
    action: send
    channel: {$ref: '#/channels/SecretChanged'}
    bindings:
      amqp: {deliveryMode: 2}
  sendUserChanged:
    action: send
    channel: {$ref: '#/channels/UserChanged'}
    bindings:
      amqp: {deliveryMode: 2}
  sendUserSignedIn:
    action: send
    channel: {$ref: '#/channels/UserSignedIn'}
    bindings:
      amqp: {deliveryMode: 2}
  sendUserSignedOut:
    action: send
    channel: {$ref: '#/channels/UserSignedOut'}
    bindings:
      amqp: {deliveryMode: 2}
  sendSignInRefused:
    action: send
    channel: {$ref: '#/channels/SignInRefused'}
    bindings:
      amqp: {deliveryMode: 2}
  sendTokenChanged:
    action: send
    channel: {$ref: '#/channels/TokenChanged'}
    bindings:
      amqp: {deliveryMode: 2}
