// Generated from bins/sdk/src/transport.ts by `npm run generate`. Do not edit.

import { TroupeError } from "./error.js";
export function endpointUrl({ address, token }) {
    const invalid = (problem) => new TroupeError({ kind: "invalid_params" }, problem);
    if (typeof token !== "string" || !/^[\w.~+-]+$/.test(token)) {
        throw invalid("the token is missing or malformed; `troupe daemon token` prints one");
    }
    const text = /^\w+:\/\//.test(address) ? address : `ws://${address}`;
    if (!address || !/^wss?:/.test(text) || !URL.canParse(text)) {
        throw invalid(`the address must be HOST:PORT, or a ws: or wss: URL, not \`${address}\``);
    }
    return new URL(text);
}
export function unreachable(message, cause) {
    return new TroupeError({ kind: "unreachable" }, message, cause ? { cause } : {});
}
export function disconnected(message, cause) {
    return new TroupeError({ kind: "disconnected" }, message, cause ? { cause } : {});
}
