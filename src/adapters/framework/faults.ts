import type { Proposal } from '../../gate/caller-api.js'

export type Fault = Proposal['fault']

export const NOT_OFFERED: Fault = {
  code: 'invalid_arguments',
  message: 'That tool is not on offer in this step. Use one of the tools that you were given.',
}

export const ALTERED: Fault = {
  code: 'invalid_arguments',
  message: 'The saved call does not match a request that was made, so it was not resumed. Tell the user.',
}

const SHARED_ID: Fault = {
  code: 'malformed_arguments',
  message: 'Several calls in this response share one id, so none of them ran. Send them again, one in each response.',
}

export const sharedIdFault = (id: string | undefined, ids: readonly (string | undefined)[]): Fault =>
  id !== undefined && ids.indexOf(id) !== ids.lastIndexOf(id) ? SHARED_ID : undefined
