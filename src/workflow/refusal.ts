/** A rejected promise that knows whether any code has asked for its outcome. */
export class Refusal extends Promise<never> {
  static override readonly [Symbol.species] = Promise
  isAwaited = false

  constructor(readonly error: unknown) {
    super((_, reject) => reject(error))
  }

  // `await` calls this too, since the promise is not a plain one.
  // oxlint-disable-next-line unicorn/no-thenable
  override then<A, B>(
    onValue?: ((value: never) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true
    return super.then(onValue, onError)
  }
}
