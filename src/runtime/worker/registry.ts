import type { Logger } from 'pino'
import type { ActivityFunction } from '../../activity/attempt.js'
import type { ActivityDefinition } from '../../activity/definition.js'
import { ACTIVITY_OPTIONS, toPolicyLayer, type ActivityOptions } from '../../activity/options.js'
import type { Catalog } from '../../core/actor.js'
import { ValidationError } from '../../core/errors.js'
import type { Call, Kind, PolicyLayer } from '../../core/events.js'
import { DEFAULT_POLICY, overlay, type Policy } from '../../core/policy.js'
import { checkOptions, invalid } from '../../core/validate.js'
import { isDefinition, type Definition } from '../../workflow/definition.js'
import type { WorkflowFunction } from '../../workflow/execution.js'

const MISSING_NAMES_LOGGED_MAX = 100

/** A definition, or an activity with options that outrank its own. */
export type Registration = Definition | readonly [ActivityDefinition, ActivityOptions]

interface Entry {
  readonly definition: Definition
  /** The registration's options over the definition's. */
  readonly layer: PolicyLayer | null
  readonly policy: Policy
}

/** The code that a worker has, and the options that apply to it. */
export class Registry implements Catalog {
  readonly #entries = new Map<string, Entry>()
  readonly #defaults: Policy
  readonly #logger: Logger
  readonly #missing = new Set<string>()

  constructor(registrations: readonly Registration[], defaults: PolicyLayer | null, logger: Logger) {
    if (!Array.isArray(registrations)) throw invalid('register', 'a list of workflows and activities', registrations)
    this.#defaults = overlay(defaults, DEFAULT_POLICY)
    this.#logger = logger
    for (const registration of registrations as Registration[]) {
      const [definition, options] = Array.isArray(registration) ? registration : [registration]
      this.#add(definition, options)
    }
  }

  has(definition: object): boolean {
    return this.#entries.get((definition as Definition).name)?.definition === definition
  }

  kindOf(name: string): Kind {
    const kind = this.#entries.get(name)?.definition.kind
    return kind === 'activity' ? 'job' : (kind ?? this.#lack(name) ?? 'unknown')
  }

  workflow(name: string): WorkflowFunction | undefined {
    const definition = this.#entries.get(name)?.definition
    return definition?.kind === 'workflow' ? definition.run : this.#lack(name)
  }

  activity(name: string): ActivityFunction | undefined {
    const definition = this.#entries.get(name)?.definition
    return definition?.kind === 'activity' ? definition.run : this.#lack(name)
  }

  policyOf(call: Call & { inline?: boolean }): Policy {
    const entry = call.inline ? undefined : this.#entries.get(call.name)
    if (!call.options && !call.fallback) return entry?.policy ?? this.#defaults
    return overlay(call.options, overlay(entry?.layer ?? null, overlay(call.fallback, this.#defaults)))
  }

  #add(definition: unknown, options: ActivityOptions | undefined): void {
    if (!isDefinition(definition)) throw invalid('An entry of register', 'made by workflow() or activity()', definition)
    const { name } = definition
    if (!definition.run)
      throw new ValidationError(`"${name}" has no run function. Register the definition that has one.`)
    if (this.#entries.has(name) && !(this.has(definition) && !options)) {
      throw new ValidationError(`"${name}" is registered twice. Give each workflow and activity a name of its own.`)
    }
    if (options !== undefined) {
      checkOptions(options, definition.kind === 'activity' ? ACTIVITY_OPTIONS : [], `The registration of "${name}"`)
    }
    const [own, registered] = [
      definition.kind === 'activity' ? definition.policy : null,
      options ? toPolicyLayer(options) : null,
    ]
    const layer = own ? overlay(registered, own) : registered
    if (!this.#entries.has(name)) this.#entries.set(name, { definition, layer, policy: overlay(layer, this.#defaults) })
  }

  #lack(name: string): undefined {
    if (this.#missing.has(name) || this.#missing.size >= MISSING_NAMES_LOGGED_MAX) return
    this.#missing.add(name)
    this.#logger.warn({ name }, 'Work waits for code that is not in `register`; it goes on once a worker has it')
  }
}
