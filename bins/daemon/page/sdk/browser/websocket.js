// Generated from bins/sdk/src/browser/websocket.ts by `npm run generate`. Do not edit.

import { disconnected, endpointUrl, unreachable } from "../transport.js";
const HANDSHAKE_ADVICE = "check that it runs, that the token is its own, and that it allows this origin";
export function dialWebSocket(endpoint) {
    const url = endpointUrl(endpoint);
    const daemon = `the daemon at ${url.host}`;
    return (receiver) => {
        const socket = new WebSocket(url, ["troupe", `token.${endpoint.token}`]);
        const queued = [];
        let hasOpened = false;
        socket.onopen = () => {
            hasOpened = true;
            for (const message of queued.splice(0))
                socket.send(message);
        };
        socket.onmessage = ({ data }) => receiver.onMessage(String(data));
        socket.onclose = () => {
            if (hasOpened)
                receiver.onClose(disconnected(`the connection to ${daemon} was lost`));
            else
                receiver.onClose(unreachable(`could not connect to ${daemon}: ${HANDSHAKE_ADVICE}`));
        };
        return {
            send(message) {
                if (hasOpened)
                    socket.send(message);
                else
                    queued.push(message);
            },
            close: () => socket.close(),
        };
    };
}
