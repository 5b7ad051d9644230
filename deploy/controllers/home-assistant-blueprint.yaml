blueprint:
  name: Water on fieldcast's advice
  description: >-
    Starts one timed run for each new "water" from a fieldcast zone, unless it has expired.
    It needs the MQTT integration, and a Text helper of its own with no initial value.
  domain: automation
  homeassistant:
    min_version: "2024.10.0"
  input:
    topic:
      name: Advice topic
      description: Such as fieldcast/orchard/advice. One zone, with no wildcard.
      selector:
        text:
    last_id:
      name: Text helper
      description: It stores the id of the last advice that started a run. Use one for each zone.
      selector:
        entity:
          filter:
            domain: input_text
    longest_run:
      name: Longest run
      description: Longer runs are shortened to this.
      default: 60
      selector:
        number:
          min: 1
          max: 1080
          unit_of_measurement: min
          mode: box
    timer_limit:
      name: The valve's timer limit
      description: >-
        The longest run that the valve's own timer accepts. The default is Zigbee's limit for
        on_time. Longer runs are shortened to this.
      default: 6553
      selector:
        number:
          min: 1
          max: 64800
          unit_of_measurement: s
          mode: box
    must_be_off:
      name: Rain delay and rain sensors
      description: No run starts unless all of these are off. Unavailable also blocks the run.
      default: []
      selector:
        entity:
          multiple: true
    must_be_on:
      name: Controller and station enabled
      description: No run starts unless all of these are on.
      default: []
      selector:
        entity:
          multiple: true
    timed_run:
      name: Start a timed run
      description: >-
        One action that hands {{ seconds }} to a valve or controller which shuts off by itself.
        Never turn on, wait and turn off: a restart during the wait leaves the water running.
      selector:
        action:

mode: single
max_exceeded: silent

variables:
  last_id: !input last_id
  longest_run: !input longest_run
  timer_limit: !input timer_limit
  must_be_off: !input must_be_off
  must_be_on: !input must_be_on

triggers:
  - trigger: mqtt
    topic: !input topic
    value_template: "{{ value_json.action }}"
    payload: water

conditions:
  - alias: It has not expired
    condition: template
    value_template: "{{ as_datetime(trigger.payload_json.valid_until) > utcnow() }}"
  - alias: It has a run time
    condition: template
    value_template: "{{ trigger.payload_json.seconds | int(0) > 0 }}"
  - alias: The controller permits watering
    condition: template
    value_template: >-
      {{ must_be_off | reject('is_state', 'off') | list == []
         and must_be_on | reject('is_state', 'on') | list == [] }}
  - alias: It has not been acted on
    condition: template
    value_template: "{{ states(last_id) != trigger.payload_json.id }}"

actions:
  - variables:
      seconds: "{{ [trigger.payload_json.seconds | int, longest_run * 60, timer_limit] | min | int }}"
  - action: input_text.set_value
    target:
      entity_id: !input last_id
    data:
      value: "{{ trigger.payload_json.id }}"
  # A helper that is missing, or too short for the id, only logs a warning.
  - alias: The id was stored
    condition: template
    value_template: "{{ states(last_id) == trigger.payload_json.id }}"
  # Otherwise helpers are saved every 15 minutes, and a power cut could repeat the run.
  - action: homeassistant.save_persistent_states
  - sequence: !input timed_run
