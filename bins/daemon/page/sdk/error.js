// Generated from bins/sdk/src/error.ts by `npm run generate`. Do not edit.

export class TroupeError extends Error {
    name = "TroupeError";
    kind;
    data;
    constructor(data, message, options) {
        super(message, options);
        this.kind = data.kind;
        this.data = data;
    }
}
export function hasKind(error, ...kinds) {
    return error instanceof TroupeError && kinds.includes(error.kind);
}
export function ignoreKinds(...kinds) {
    return (error) => {
        if (hasKind(error, ...kinds))
            return null;
        throw error;
    };
}
export function errorMessage(error) {
    return error instanceof Error ? error.message : String(error);
}
export function ignore() {
    return;
}
