// Generated from bins/sdk/src/protocol.ts by `npm run generate`. Do not edit.

export const VERSION = 1;
