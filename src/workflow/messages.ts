// Typed names of what can be sent to a run. A plain string works wherever one is taken.
import { checkSchema, type Schema } from '../codec/schema.js'
import { checkName } from '../core/validate.js'

declare const types: unique symbol

interface Message<Kind, Types> {
  readonly kind: Kind
  readonly name: string
  readonly schema: Schema | undefined
  readonly [types]?: Types
}

/** A sender gives `Given`, and a schema may make another type of it. */
export type Signal<Value = unknown, Given = Value> = Message<'signal', [Value, Given]>
export type Query<Result = unknown, Arg = unknown> = Message<'query', [Result, Arg]>
export type Update<Result = unknown, Arg = unknown, Given = Arg> = Message<'update', [Result, Arg, Given]>

/**
 * A message that is sent without waiting. Its schema must be synchronous.
 *
 * @example
 * const approved = signal<{ by: string }>('approved')
 */
export function signal<Value, Given>(name: string, schema: Schema<Given, Value>): Signal<Value, Given>
export function signal<Value = unknown>(name: string, schema?: Schema<unknown, Value>): Signal<Value>
export function signal(name: string, schema?: Schema): Signal {
  return define('signal', name, schema)
}

/**
 * A question that changes nothing.
 *
 * @example
 * const balance = query<number>('balance')
 */
export const query = <Result = unknown, Arg = void>(name: string): Query<Result, Arg> =>
  define('query', name, undefined)

/**
 * A request that may change the run, and has a result.
 *
 * @example
 * const changePlan = update<Plan, { plan: string }>('changePlan')
 */
export function update<Result, Arg, Given>(name: string, schema: Schema<Given, Arg>): Update<Result, Arg, Given>
export function update<Result = unknown, Arg = void>(name: string, schema?: Schema<unknown, Arg>): Update<Result, Arg>
export function update(name: string, schema?: Schema): Update {
  return define('update', name, schema)
}

function define<Kind extends string>(kind: Kind, name: string, schema: Schema | undefined) {
  checkSchema(schema, `The schema of a ${kind}`)
  return Object.freeze({ kind, name: checkName(name, `The name of a ${kind}`), schema })
}

/** Takes a definition of this kind, or a name. */
export function toMessageType(
  kind: 'signal' | 'query' | 'update',
  given: unknown,
): { name: string; schema: Schema | undefined } {
  const named = given as Message<string, unknown> | null | undefined
  return named?.kind === kind ? named : { name: checkName(given, `A ${kind}, or its name,`), schema: undefined }
}
