export const INEXACT_NUMBER =
  'This number cannot be held exactly. Expected an integer within ±9007199254740991 or a decimal of at most 15 digits; send long ids as strings.'

/** From 1e21 up, JSON writes an exponent, which reads as a quantity and not as an id. */
export const isUnsafeInteger = (value: number): boolean =>
  Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21

/** A number's magnitude as `digits × 10^exponent`, with no zero at either end of the digits. */
function decimal(literal: string): { digits: string; exponent: number } {
  const [mantissa = '', power = '0'] = literal.split(/e/i)
  const [whole = '', fraction = ''] = mantissa.split('.')
  const padded = (whole + fraction).replace(/^-?0*/, '')
  let end = padded.length
  while (padded[end - 1] === '0') end--
  return { digits: padded.slice(0, end), exponent: end && Number(power) - fraction.length + padded.length - end }
}

/** Whether a JSON number literal still says the same once it is a double. */
export function keepsItsValue(literal: string): boolean {
  const hasExponent = literal.includes('e') || literal.includes('E')
  if (literal.length <= 15 && !hasExponent) return true
  const value = Number(literal)
  if (!hasExponent && !literal.includes('.')) return Number.isSafeInteger(value)
  if (!Number.isFinite(value) || isUnsafeInteger(value)) return false
  const written = decimal(literal)
  // Some encoders print every double with 17 digits, so 0.1 arrives as 0.10000000000000001.
  return [String(value), value.toPrecision(17)]
    .map(decimal)
    .some(({ digits, exponent }) => digits === written.digits && exponent === written.exponent)
}

/** Judged in decimal: in binary, 19.99 is no multiple of 0.01. */
export function isMultipleOf(value: number, step: number): boolean {
  const [dividend, divisor] = [decimal(String(value)), decimal(String(step))]
  const unit = Math.min(dividend.exponent, divisor.exponent)
  const scaled = ({ digits, exponent }: typeof divisor) => BigInt(digits) * 10n ** BigInt(exponent - unit)
  return scaled(dividend) % scaled(divisor) === 0n
}
