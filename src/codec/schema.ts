import type { StandardSchemaV1 } from '@standard-schema/spec'
import { ValidationError } from '../core/errors.js'
import { invalid } from '../core/validate.js'

/** Any Standard Schema: zod, valibot, ArkType and others. */
export type Schema<Input = unknown, Output = Input> = StandardSchemaV1<Input, Output>

const ISSUES_SHOWN_MAX = 5
const ISSUE_LENGTH_MAX = 300

const schemaErrors = new WeakSet<object>()

/** A value that fails its schema would fail it again, so this is never retried. */
export const isSchemaError = (error: unknown): boolean => schemaErrors.has(error as object)

export function checkSchema(schema: unknown, what: string): void {
  if (schema === undefined || typeof (schema as Schema | null)?.['~standard']?.validate === 'function') return
  throw invalid(what, 'a Standard Schema, such as one of zod or valibot', schema)
}

/** Gives what the schema makes of `value`, or throws `ValidationError`. It is a promise only if the schema is async. */
export function applySchema(schema: Schema | undefined, value: unknown, what: string): unknown {
  if (!schema) return value
  const result = schema['~standard'].validate(value)
  return result instanceof Promise ? result.then((settled) => unwrap(settled, what)) : unwrap(result, what)
}

/** Goes on at once unless `value` is a promise, so that calls with no async schema keep their order. */
export function andThen<Result>(value: unknown, next: (value: unknown) => Result): Result | Promise<Awaited<Result>> {
  return value instanceof Promise ? (value.then(next) as Promise<Awaited<Result>>) : next(value)
}

/** `run`, with its input and its result passed through a definition's schemas. */
export function withSchemas<Context>(
  { name, input, output }: { name: string; input?: Schema; output?: Schema },
  run: (ctx: Context, input: never) => unknown,
): (ctx: Context, input: never) => unknown {
  if (!input && !output) return run
  return async (ctx, given) => {
    const result = await andThen(applySchema(input, given, `The input of "${name}"`), (value) =>
      run(ctx, value as never),
    )
    return applySchema(output, result, `The result of "${name}"`)
  }
}

function unwrap(result: StandardSchemaV1.Result<unknown>, what: string): unknown {
  if (!result.issues) return result.value
  const issues = result.issues.slice(0, ISSUES_SHOWN_MAX).map(({ path = [], message }) => {
    const place = path.map((segment) => String(typeof segment === 'object' ? segment.key : segment)).join('.')
    return (place ? `${place}: ${message}` : message).slice(0, ISSUE_LENGTH_MAX)
  })
  const error = new ValidationError(`${what} does not match its schema. ${issues.join('; ')}`)
  schemaErrors.add(error)
  throw error
}
