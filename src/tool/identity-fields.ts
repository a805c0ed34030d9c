// Names that say who is acting, or with what power. `user_id` and `actor_id` are not here: real tools use them
// for the thing acted on, and `authorize` decides about that.
const identityNames =
  /^(is(admin(istrator)?|superuser|root|staff|authori[sz]ed|authenticated)|as(admin|user)|tenant(id)?|acting(as|user|userid|role|roles)|(caller|currentuser|authenticateduser)(id|role|roles)|actor(role|roles)|impersonate(user|userid)?)$/

export const looksLikeIdentity = (field: string): boolean =>
  identityNames.test(field.toLowerCase().replace(/[_\-. ]/g, ''))
