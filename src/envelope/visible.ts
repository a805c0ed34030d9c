/**
 * Characters that a reader cannot see, or that change how their neighbours are shown: controls (so ANSI escapes and
 * line breaks), format, tag and direction characters, variation selectors, private use and lone surrogates.
 * One selector straight after an emoji only picks its style, and is left. The expression is global: use it with
 * `replace`, `matchAll` or `split`, not `test`.
 */
export const HIDDEN_CHARACTERS =
  /(?![\ufe0e\ufe0f](?<=\p{Extended_Pictographic}.)|\ufe0f(?=\u20e3))[\p{Cc}\p{Cf}\p{Co}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu

/** A character as `\uXXXX` escapes, which JSON reads back as the same character. */
export const escapeCharacter = (character: string): string =>
  character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)

/** Spells out the hidden characters, so that text is safe to print on one line of a terminal and hides nothing. */
export const makeVisible = (text: string): string => text.replace(HIDDEN_CHARACTERS, escapeCharacter)
