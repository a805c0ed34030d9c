export { type SignedGrantsOptions, signedGrants } from './sign.js'
export {
  type Grant,
  type GrantExpectation,
  type GrantVerifier,
  type GrantVerifierOptions,
  grantVerifier,
} from './verify.js'
