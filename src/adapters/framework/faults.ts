import type { Fault } from '../provider/faults.js'

export const NOT_OFFERED: Fault = {
  code: 'invalid_arguments',
  message: 'That tool is not on offer in this step. Use one of the tools that you were given.',
}

export const ALTERED: Fault = {
  code: 'invalid_arguments',
  message: 'The saved call does not match a request that was made, so it was not resumed. Tell the user.',
}
