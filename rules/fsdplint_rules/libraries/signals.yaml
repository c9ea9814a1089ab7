hints: [signal]
names:
  signal.signal: {effect: signal}
  threading.Event: {effect: new}
  threading.Event.set: {effect: event_flag, sets: true}
  threading.Event.is_set: {effect: event_flag}
