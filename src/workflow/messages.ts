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

export type Signal<Value = unknown> = Message<'signal', Value>
export type Query<Result = unknown, Arg = unknown> = Message<'query', [Result, Arg]>
export type Update<Result = unknown, Arg = unknown> = Message<'update', [Result, Arg]>

/**
 * A message that is sent without waiting. Its schema must be synchronous.
 *
 * @example
 * const approved = signal<{ by: string }>('approved')
 */
export const signal = <Value = unknown>(name: string, schema?: Schema<unknown, Value>): Signal<Value> =>
  define('signal', name, schema)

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
export const update = <Result = unknown, Arg = void>(
  name: string,
  schema?: Schema<unknown, Arg>,
): Update<Result, Arg> => define('update', name, schema)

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
