import { type Dial, disconnected, type Endpoint, endpointUrl, unreachable } from "../transport.js";

/** Browsers do not tell a page why a handshake failed, so this lists the usual causes. */
const HANDSHAKE_ADVICE =
  "check that it runs, that the token is its own, and that it allows this origin";

export function dialWebSocket(endpoint: Endpoint): Dial {
  const url = endpointUrl(endpoint);
  const daemon = `the daemon at ${url.host}`;

  return (receiver) => {
    // A page cannot set headers, and a token in the URL would end up in logs.
    const socket = new WebSocket(url, ["troupe", `token.${endpoint.token}`]);
    const queued: string[] = [];
    let hasOpened = false;

    socket.onopen = () => {
      hasOpened = true;
      for (const message of queued.splice(0)) socket.send(message);
    };
    socket.onmessage = ({ data }) => receiver.onMessage(String(data));
    socket.onclose = () => {
      if (hasOpened) receiver.onClose(disconnected(`the connection to ${daemon} was lost`));
      else receiver.onClose(unreachable(`could not connect to ${daemon}: ${HANDSHAKE_ADVICE}`));
    };

    return {
      send(message) {
        if (hasOpened) socket.send(message);
        else queued.push(message);
      },
      close: () => socket.close(),
    };
  };
}
