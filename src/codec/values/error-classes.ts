import { libraryErrors, ValidationError } from '../../core/errors.js'
import { className, classPrototypes } from './objects.js'

export type ErrorClass = new (...args: never[]) => Error

const LIBRARY_BRAND = Symbol.for('odradek.error')
const BUILT_IN_ERRORS = [AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError]

/** Lets an error keep its classes while it passes through a process that does not know them. */
const decodedLineages = new WeakMap<Error, readonly string[]>()

/** The stored names of an error's classes, nearest first, short of `Error`. */
export function lineageOf(error: Error): readonly string[] {
  const names = decodedLineages.get(error) ?? classPrototypes(error).map(storedName)
  return names.filter((name) => name !== '' && name !== 'Error')
}

/** The error classes that a process can bring back. */
export class ErrorClasses {
  readonly #prototypes = new Map<string, object>()

  constructor(given: readonly ErrorClass[]) {
    const prototypes = new Set(given.map((errorClass) => errorClass.prototype as object))
    for (const prototype of prototypes) {
      const name = storedName(prototype)
      if (name === '' || this.#prototypes.has(name)) {
        const problem = name === '' ? 'a class with no name' : `two classes named ${name}`
        throw new ValidationError(`The option "errors" has ${problem}. Give each class a name of its own.`)
      }
      this.#prototypes.set(name, prototype)
    }
    for (const { prototype } of [...BUILT_IN_ERRORS, ...libraryErrors]) {
      if (!this.#prototypes.has(storedName(prototype))) this.#prototypes.set(storedName(prototype), prototype)
    }
  }

  /** An error with no fields, of the nearest class that is known here. That class's constructor does not run. */
  instantiate(lineage: readonly string[]): Error {
    const error = new Error()
    delete error.stack
    const known = lineage.find((name) => this.#prototypes.has(name))
    if (known !== undefined) Object.setPrototypeOf(error, this.#prototypes.get(known)!)
    if (known !== lineage[0]) decodedLineages.set(error, lineage)
    return error
  }
}

// Many packages have a TimeoutError or a ValidationError, and theirs must not come back as ours.
function storedName(prototype: object): string {
  return Object.hasOwn(prototype, LIBRARY_BRAND)
    ? `odradek.${Reflect.get(prototype, LIBRARY_BRAND) as string}`
    : className(prototype)
}
