/** A runtime's knobs with their defaults. A list gives the choices, of which the first is the default. */
export type Knobs = Readonly<Record<string, number | string | readonly [string, ...string[]]>>

export type Tuning<K extends Knobs = Knobs> = { readonly [Name in keyof K]: ValueOf<K[Name]> }

type ValueOf<Knob> = Knob extends readonly (infer Choice)[] ? Choice : Knob extends number ? number : string

export function resolveTuning(knobs: Knobs, overrides: Readonly<Record<string, string>>): Tuning {
  const unknown = Object.keys(overrides).find((name) => !Object.hasOwn(knobs, name))
  if (unknown) throw new Error(`There is no knob "${unknown}". This runtime has: ${Object.keys(knobs).join(', ')}.`)
  return Object.fromEntries(Object.entries(knobs).map(([name, knob]) => [name, valueOf(name, knob, overrides[name])]))
}

function valueOf(name: string, knob: Knobs[string], override: string | undefined): number | string {
  if (override === undefined) return typeof knob === 'object' ? knob[0] : knob
  if (typeof knob === 'object' && !knob.includes(override)) throw new Error(`${name} is one of: ${knob.join(', ')}.`)
  if (typeof knob !== 'number') return override
  if (!/^[1-9]\d*$/.test(override)) throw new Error(`${name} is a positive whole number, not "${override}".`)
  return Number(override)
}
