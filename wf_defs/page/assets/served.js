// Data from `wf view`.

/** The token is kept for this address and port alone. A cookie would go to every server on localhost. */
function servedSource() {
  let token;
  const stored = (act) => {
    try {
      return act(localStorage);
    } catch {
      return null;
    }
  };

  async function request(path, options) {
    const headers = { Authorization: `Bearer ${stored((storage) => storage.getItem("wf-token")) ?? token}` };
    const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
      throw new Error("wf view has stopped. Start it again, and open the link that it prints.");
    });
    const body = await response.json().catch(() => ({ error: "wf view has failed. Its terminal says why." }));
    if (!response.ok) throw new Error(body.error);
    return body;
  }

  return {
    isLive: true,
    has: () => true,
    takeToken(given) {
      token = given;
      stored((storage) => storage.setItem("wf-token", given));
    },
    read: (name, asked = {}) => request(`${name}?${address(asked).slice(1)}`),
    change: (name, asked) => request(name, { method: "POST", body: JSON.stringify(asked) }),
  };
}
