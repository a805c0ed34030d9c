import type { Format } from 'ajv'
import { fullFormats } from 'ajv-formats/dist/formats.js'

export const FORMATS: Record<string, Format> = {
  ...fullFormats,
  // The library's expression for this one backtracks for minutes on a long value.
  url: (text: string) => /^(https?|ftp):\/\/\S+$/i.test(text) && URL.canParse(text),
}

export const isKnownFormat = (name: string): boolean => Object.hasOwn(FORMATS, name)

/** Shown beside the formats that models most often get wrong. */
export const FORMAT_EXAMPLES = new Map([
  ['date', '2030-01-31'],
  ['time', '09:30:00Z'],
  ['date-time', '2030-01-31T09:30:00Z'],
  ['duration', 'PT1H30M'],
  ['uri', 'https://example.com/page'],
])
